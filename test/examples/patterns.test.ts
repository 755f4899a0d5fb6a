import { execFile } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { sqliteFile } from '../schedules/stores.js';

/** Resolves to the lines that an example prints. It must end by itself, or when told to press Ctrl-C. */
async function run(file, env = {}, flags = []) {
  const args = [...(file.endsWith('.ts') ? ['--import', 'tsx'] : []), `examples/${file}`, ...flags];
  const options = {
    env: { ...process.env, FAST: '1', NO_COLOR: '1', FORCE_COLOR: undefined, ...env },
    timeout: 110_000,
    killSignal: 'SIGKILL',
  };
  const running = promisify(execFile)(process.execPath, args, options);
  running.child.stdout.on('data', (text) => text.includes('Ctrl-C') && running.child.kill('SIGINT'));
  const { stdout, stderr } = await running;
  expect(stderr).toBe('');
  return stdout.trim().split('\n');
}

const like = (pattern) => expect.stringMatching(pattern);

const WEATHER = [
  'runs: 1',
  'the API is asked about Oslo',
  'the API is asked about Nairobi',
  'Oslo is known already',
  'runs: 0',
  like(/^21 degrees in Nairobi, saved by .+:\d+:/),
];

const IN_ORDER = {
  'cpu-service/index.mjs': ['the client left, so its job was cancelled', '9592 primes below 100000'],
  'mail-endpoint.mjs': [
    '400 {"invalid":["data.to"]}',
    '400 {"invalid":["data.subject"]}',
    '200 {"status":"queued"}',
    'sent "Hi" to ada@example.com',
  ],
  'priority.mjs': ['item 1 (high)', 'item 3 (high)', 'item 2 (low)'],
  'delayed/index.mjs': ['2 jobs delayed, 0 threads busy', 'reminded Ada', 'cleaned up'],
  'throttled-api.mjs': [
    ...['users', 'posts', 'comments', 'albums', 'photos'].map((resource) => `saved ${resource}`),
    // Five calls have four periods of 200 ms between them.
    like(/^took (?:[89]\d\d|\d{4,}) ms$/),
  ],
  'dead-letter.mjs': [
    'try 1 failed: the bank is down',
    'try 2 failed: the bank is down',
    'dead after 3 tries',
    '"charge card" with {"amount":25}: the bank is down',
    'charged 25',
  ],
  'daemon/index.mjs': [
    'kept: report for May',
    'deleted: true',
    'stopped: JOB_TIMEOUT',
    like(/^waiting for jobs/),
    'worker.log has:',
    like(/building the report for May$/),
    like(/building the report for July$/),
    '',
    'cleaned up',
  ],
  'monitor.mjs': ['warning: 25 reports are waiting', 'fine: 0 reports are waiting'],
  'tasks.mjs': [
    'back up: 40%',
    "info copying [ 'users', 'orders' ] { compressed: true }",
    'warn rows left out: 2n',
    like(/^next run at .*:00:00.000Z$/),
    'cancelled: true',
  ],
  'sensor-rules.mjs': [
    '32/75: cool down',
    '32/75: warn of heat stress',
    '8/45: heat up',
    '29/85: dry the air',
    '29/85: warn of heat stress',
  ],
  'rules-file/index.mjs': [
    'rules.yaml: 1 matched',
    '  temperature > 30 added "cool down"',
    like(/^ {2}battery < 10 failed: .*battery/),
    'summer.yaml: 0 matched',
    'its own rules: 1 matched',
    '  temperature === 32 added "call technician"',
  ],
  'fan-in/index.mjs': ['The Mill has 10 words'],
  'presets.mjs': ['3 days for Oslo', '10 days for Oslo', '2 runs, 0 unfinished', like(/"oslo" is disabled/)],
  'log-shipper.mjs': [
    'received lines 1 to 1000',
    'will try again: the collector is restarting',
    'received lines 1001 to 2000',
    'received lines 2001 to 2500',
    '0 lines left',
  ],
};

/** Several threads print these. */
const IN_ANY_ORDER = {
  'orders/index.mjs': [
    'order 1 confirmed',
    'order 2 confirmed',
    'order 2 flagged as high value',
    'order 3 rejected',
    'order 4 confirmed',
    'order 4 flagged as bulk',
  ],
  'job-classes/index.ts': [
    '"Welcome, Ada" went to ada@example.com from queue mail',
    '"Welcome, Bo" went to bo@example.com from queue default',
    'gave up on Cy: no address',
    'SendWelcomeMail left a dead letter',
  ],
  'weather/index.mjs': WEATHER,
};

function expectInAnyOrder(lines, expected) {
  expect(lines).toEqual(expect.arrayContaining(expected));
  expect(lines).toHaveLength(expected.length);
}

test.concurrent.each(Object.entries(IN_ORDER))('%s prints what it should', async (file, expected) => {
  expect(await run(file)).toEqual(expected);
});

test.concurrent.each(Object.entries(IN_ANY_ORDER))('%s prints what it should', async (file, expected) => {
  expectInAnyOrder(await run(file), expected);
});

// The calls overflow one window of both limits. Only a request that took longer than the margin to arrive could
// draw a 429. The share depends on the margin and on the machine, so any will do.
test.concurrent('llm-api/index.mjs gets every answer and draws no 429', async () => {
  expect(await run('llm-api/index.mjs', {}, ['--reviews', '220', '--margin', '20s'])).toEqual([
    '220 answers of 38048 tokens; the API counted 38048',
    '429s drawn: 0',
    like(/^token allowance used: [\d.]+%$/),
  ]);
});

test.concurrent('webhooks/index.mjs delivers everything in order, through a flood and an outage', async () => {
  const lines = await run('webhooks/index.mjs', {}, ['--flood', '1000']);
  expect(lines).toEqual([
    '20 small tenants got their 200 events, added behind a flood of 1000',
    like(/^ {2}of the flood, \d{1,3} had been delivered by then$/),
    'a server that is down has 200 events due, at 50 endpoints',
    like(/^ {2}its breaker let \d+ requests through/),
    like(/^ {2}it is back: [1-9]\d* dead letters hold [1-9]\d* later events$/),
    '  after retrying them it has 200 events',
    'delivered: 1400 of 1400, with 56 retries of a chance failure',
    'out of order: 0',
  ]);
});

test('the weather program does the same on a store', async () => {
  expectInAnyOrder(await run('weather/index.mjs', { QUEUE_URL: `sqlite:${sqliteFile()}` }), WEATHER);
});

test('every example is run here, and is in the index', () => {
  const files = [...Object.keys({ ...IN_ORDER, ...IN_ANY_ORDER }), 'llm-api/index.mjs', 'webhooks/index.mjs'];
  const others = ['README.md', 'demo', 'documents', 'local-api.mjs'];
  expect([...files.map((file) => file.split('/')[0]), ...others].sort()).toEqual(
    readdirSync('examples').sort(),
  );
  for (const file of files) expect(readFileSync('examples/README.md', 'utf8')).toContain(`](${file})`);
});
