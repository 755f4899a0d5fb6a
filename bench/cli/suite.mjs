// The command line's start beside `node -e 0`, and adding many lines. bench/interfaces times the other commands.
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { closeSync, mkdtempSync, openSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

const BIN = fileURLToPath(new URL('../../dist/cli.cjs', import.meta.url));
const JOB = fileURLToPath(new URL('job.mjs', import.meta.url));
const REPORT_PEAK = `data:text/javascript,process.on('exit', () => process.stderr.write(String(process.resourceUsage().maxRSS)))`;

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

/** Adds lines to an empty SQLite store. What the process writes to standard error is its peak memory. */
function addLines(parent, count) {
  const folder = mkdtempSync(join(parent, 'store-'));
  const lines = Array.from(
    { length: count },
    (_, at) => `{"to":"user${at}@example.com","subject":"Welcome"}\n`,
  );
  writeFileSync(join(folder, 'lines.jsonl'), lines.join(''));
  const args = ['--import', REPORT_PEAK, BIN, 'add', 'mail', '-', '--jobs', JOB, '-c', 'sqlite:jobs.db'];
  const done = run(args, folder, 'lines.jsonl');
  rmSync(folder, { recursive: true });
  assert.equal(done.stdout, `Added ${figure(count)} jobs.\n`);
  return done;
}

export const scenarios = [
  {
    name: '--help',
    unit: 'ms',
    better: 'lower',
    target: { ratio: 0.5, against: ['node -e 0'] },
    measure({ role }, { folder }) {
      const args = role === 'ours' ? [BIN, '--help'] : ['-e', '0'];
      return Array.from({ length: 15 }, () => run(args, folder).ms).sort((a, b) => a - b)[7];
    },
  },
  ...[100_000, 1_000_000].flatMap((count) => [
    {
      name: `add ${figure(count)} lines: rate`,
      unit: 'lines/s',
      contenders: ['threadmill'],
      measure: (_, { folder }) => count / (addLines(folder, count).ms / 1000),
    },
    {
      name: `add ${figure(count)} lines: peak memory`,
      unit: 'MB',
      better: 'lower',
      contenders: ['threadmill'],
      measure: (_, { folder }) => Number(addLines(folder, count).stderr) / 1024,
    },
  ]),
];

export async function setUp() {
  const folder = mkdtempSync(join(tmpdir(), 'threadmill-bench-'));
  return { context: { folder }, tearDown: () => rmSync(folder, { recursive: true }) };
}
