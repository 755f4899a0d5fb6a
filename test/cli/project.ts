import { spawn } from 'node:child_process';
import { once } from 'node:events';
import {
  mkdirSync,
  mkdtempSync,
  readFileSync,
  realpathSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { onTestFinished } from 'vitest';
import { openMill } from '../support/mill.js';

const PACKAGE = fileURLToPath(new URL('../..', import.meta.url));
const BIN = join(PACKAGE, 'dist/cli.cjs');
const JOBS = readFileSync(new URL('fixtures/jobs.mjs', import.meta.url), 'utf8');

export const config = (more = '') =>
  `export default { jobs: './jobs', connection: 'sqlite:jobs.db', threads: 1, ${more} };`;

export const usualFiles = (more = '') => ({ 'threadmill.config.mjs': config(more), 'jobs/jobs.mjs': JOBS });

const valuesIn = (output) =>
  output
    .split('\n')
    .filter(Boolean)
    .map((line) => JSON.parse(line));

/** A user's project in a folder of its own, with threadmill installed. */
export function project(files = usualFiles()) {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), 'threadmill-cli-')));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true, maxRetries: 5 }));
  const path = (name) => join(folder, name);
  const write = (name, content) => {
    mkdirSync(dirname(path(name)), { recursive: true });
    writeFileSync(path(name), content);
  };
  for (const [name, content] of Object.entries({ 'package.json': '{}', ...files })) write(name, content);
  mkdirSync(path('node_modules'));
  symlinkSync(PACKAGE, path('node_modules/threadmill'));

  function launch(args, { input, cwd = '' } = {}) {
    const stdio = [input === undefined ? 'ignore' : 'pipe', 'pipe', 'pipe'];
    const child = spawn(process.execPath, [BIN, ...args], { cwd: path(cwd), stdio });
    const closed = once(child, 'close');
    onTestFinished(() => child.kill('SIGKILL') && closed);
    child.stdin?.on('error', () => {}).end(input);
    return { child, exited: closed.then(([code]) => code), stderr: text(child.stderr) };
  }

  async function runWith(options, ...args) {
    const { child, exited, stderr } = launch(args, options);
    return { stdout: await text(child.stdout), stderr: await stderr, code: await exited };
  }

  /** A command that keeps running. `next` waits for its next JSON line that `accepts` takes. */
  function start(...args) {
    const running = launch(args);
    const lines = createInterface(running.child.stdout)[Symbol.asyncIterator]();
    const entries = [];
    async function next(accepts) {
      for (let line = await lines.next(); !line.done; line = await lines.next()) {
        const entry = JSON.parse(line.value);
        entries.push(entry);
        if (typeof accepts === 'string' ? entry.event === accepts : accepts(entry)) return entry;
      }
      throw new Error(`It ended before ${accepts}: ${await running.stderr}`);
    }
    const stop = () => running.child.kill('SIGTERM') && running.exited;
    return { ...running, entries, next, stop };
  }

  return {
    path,
    write,
    read: (name) => readFileSync(path(name), 'utf8'),
    launch,
    start,
    runWith,
    run: (...args) => runWith({}, ...args),
    json: async (...args) => valuesIn((await runWith({}, ...args, '--json')).stdout),
    /** A mill on the project's store, as an application that only adds would have. */
    open: (file = 'jobs.db') => openMill({ connection: `sqlite:${path(file)}`, work: false }),
  };
}
