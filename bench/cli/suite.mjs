// How long each command takes from start to exit, on a small store and a large one, beside `node -e 0`.
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { closeSync, existsSync, mkdtempSync, openSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

const BIN = fileURLToPath(new URL('../../dist/cli.js', import.meta.url));
const JOB = fileURLToPath(new URL('job.mjs', import.meta.url));
const REPORT_PEAK = `data:text/javascript,process.on('exit', () => process.stderr.write(String(process.resourceUsage().maxRSS)))`;
const SIZES = [1000, 1_000_000];

const figure = (count) => count.toLocaleString('en-US');

export const contenders = [
  { name: 'threadmill', role: 'ours' },
  { name: 'node -e 0', role: 'reference' },
];

/** Runs Node to its end in `cwd`, with a file there as its input. */
function run(args, cwd, input) {
  const stdin = input ? openSync(join(cwd, input)) : 'ignore';
  const start = performance.now();
  const { status, stdout, stderr } = spawnSync(process.execPath, args, {
    cwd,
    // Variables such as NODE_EXTRA_CA_CERTS slow every start of Node, which would flatter the ratio.
    env: {},
    stdio: [stdin, 'pipe', 'pipe'],
    encoding: 'utf8',
  });
  const ms = performance.now() - start;
  if (input) closeSync(stdin);
  assert.equal(status, 0, stderr);
  return { ms, stdout, stderr };
}

const timed = (name, args, { repeats = 3, size, ...more } = {}) => ({
  name,
  unit: 'ms',
  better: 'lower',
  contenders: ['threadmill'],
  measure({ role }, { folder }) {
    if (size) fill(folder, size);
    const times = Array.from(
      { length: repeats },
      () => run(role === 'ours' ? [BIN, ...args] : ['-e', '0'], folder).ms,
    );
    return times.sort((a, b) => a - b)[repeats >> 1];
  },
  ...more,
});

function addLines(folder, count, store, nodeFlags = []) {
  const lines = Array.from(
    { length: count },
    (_, at) => `{"to":"user${at}@example.com","subject":"Welcome"}\n`,
  );
  writeFileSync(join(folder, 'lines.jsonl'), lines.join(''));
  const args = [...nodeFlags, BIN, 'add', 'mail', '-', '--jobs', JOB, '-c', `sqlite:${store}`];
  const done = run(args, folder, 'lines.jsonl');
  assert.equal(done.stdout, `Added ${figure(count)} jobs.\n`);
  return done;
}

/** Fills a store the first time that it is asked for. */
function fill(folder, size) {
  if (existsSync(join(folder, `${size}.db`))) return;
  addLines(folder, size, `${size}.db`);
  run([BIN, 'add', 'mail', '{}', '--id', 'last', '-c', `sqlite:${size}.db`], folder);
}

function addToEmptyStore(folder, count) {
  const scratch = mkdtempSync(join(folder, 'store-'));
  try {
    return addLines(folder, count, join(scratch, 'jobs.db'), ['--import', REPORT_PEAK]);
  } finally {
    rmSync(scratch, { recursive: true });
  }
}

const COMMANDS = [
  ['status'],
  ['jobs'],
  ['show', 'last'],
  ['explain', 'last'],
  ['dead', 'list'],
  ['dead', 'retry', '--all'],
  ['schedules'],
  ['pause', 'other'],
  ['add', 'mail', '{}', '--jobs', JOB],
];

export const scenarios = [
  timed('--help', ['--help'], {
    repeats: 15,
    contenders: ['threadmill', 'node -e 0'],
    target: { ratio: 0.5, against: ['node -e 0'] },
  }),
  ...SIZES.flatMap((size) =>
    COMMANDS.map((args) =>
      timed(
        `${args.slice(0, 2).join(' ')}, ${figure(size)} jobs stored`,
        [...args, '-c', `sqlite:${size}.db`],
        { size },
      ),
    ),
  ),
  ...[100_000, 1_000_000].flatMap((count) => [
    {
      name: `add ${figure(count)} lines: rate`,
      unit: 'lines/s',
      contenders: ['threadmill'],
      measure: (_, { folder }) => count / (addToEmptyStore(folder, count).ms / 1000),
    },
    {
      name: `add ${figure(count)} lines: peak memory`,
      unit: 'MB',
      better: 'lower',
      contenders: ['threadmill'],
      measure: (_, { folder }) => Number(addToEmptyStore(folder, count).stderr) / 1024,
    },
  ]),
];

export async function setUp() {
  const folder = mkdtempSync(join(tmpdir(), 'threadmill-bench-'));
  return { context: { folder }, tearDown: () => rmSync(folder, { recursive: true }) };
}
