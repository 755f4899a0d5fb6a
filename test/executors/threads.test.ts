import { expect, test } from 'vitest';
import { allowErrors } from '../support/errors.ts';
import { failureOf, JOBS, nextEvent, openMill, runNode, runProgram } from '../support/mill.ts';

const shared = () => new Int32Array(new SharedArrayBuffer(64));
const oneThread = (options) => openMill({ jobs: JOBS, threads: 1, ...options });
const changed = (cells, at = 0) => Atomics.waitAsync(cells, at, 0).value;

function letGo(cells) {
  Atomics.store(cells, 1, 1);
  Atomics.notify(cells, 1);
}

/** Teaches the mill that `act` is quick, so that many are handed to a thread at once. */
const warmUp = (mill) => Promise.all(Array.from({ length: 200 }, () => mill.run('act', { cells: shared() })));

test('an error keeps its name, message, stack, code, cause and the fields that can be carried', async () => {
  const error = await failureOf((await oneThread()).run('throw', 'rich'));
  expect(error).toMatchObject({
    name: 'PaymentError',
    message: 'No funds',
    code: 'DECLINED',
    details: { amount: 5n },
  });
  expect(error.stack).toContain('jobs.mjs:');
  expect(error.cause).toBeInstanceOf(RangeError);
  expect(error).not.toHaveProperty('retry');
});

test('a thrown string, undefined or cycle is a readable error', async () => {
  const mill = await oneThread();
  await expect(mill.run('throw', 'string')).rejects.toThrow('plain words');
  await expect(mill.run('throw', 'nothing')).rejects.toThrow('undefined');
  await expect(mill.run('throw', 'cycle')).rejects.toThrow(/label: 'round'.*Circular/);
});

test('a result that cannot be stored fails its job with the path, and the thread lives', async () => {
  const mill = await oneThread();
  await expect(mill.run('function')).rejects.toThrow('result.user.save is a function');
  expect(await mill.run('echo', 1)).toBe(1);
  expect((await mill.stats()).threads.replaced).toBe(0);
});

test.each([
  ['exit', /process\.exit\(0\)/],
  ['hog', /out of memory/],
  ['uncaught', /JSON/],
])('the job "%s" ends its thread, and costs no other job an attempt', async (name, reason) => {
  const mill = await oneThread({ maxMemory: 64 });
  const echo = (n) => mill.run('echo', n);
  const [before, error, after] = await Promise.all([echo(1), failureOf(mill.run(name)), echo(2)]);
  expect([before, error.code, after]).toEqual([1, 'WORKER_CRASHED', 2]);
  expect(error.message).toMatch(reason);
  expect((await mill.stats()).threads).toMatchObject({ total: 1, replaced: 1 });
});

test.each(['exit', 'spin'])(
  'the jobs around one that does %s in the same batch each run once',
  async (does) => {
    const mill = await oneThread();
    await warmUp(mill);
    const cells = shared();
    const acts = Array.from({ length: 9 }, (_, at) => ({ cells, at, does: at === 4 ? does : undefined }));
    const outcomes = await Promise.allSettled(
      acts.map((data) => mill.run('act', data, { timeout: data.does ? 100 : '1m', grace: 0 })),
    );
    expect(outcomes.map(({ status }) => status === 'fulfilled')).toEqual(acts.map((data) => !data.does));
    expect([...cells.slice(0, 9)]).toEqual(acts.map(() => 1));
  },
);

test.each(['throw', 'exit'])(
  'a timer left behind that does %s is reported, and the next job is not charged',
  async (does) => {
    allowErrors(does === 'exit' ? 'WORKER_CRASHED' : /left behind|stray/i);
    const mill = await oneThread();
    const cells = shared();
    const reported = nextEvent(mill, 'error');
    await mill.run('stray', { cells, does });
    expect(await mill.run('outlast', { cells })).toBe('fine');
    const error = await reported;
    expect((error.cause ?? error).stack).toContain('leftBehind');
  },
);

test.each([
  ['spin', /at .*stuckHere|Object\.run/],
  ['backtrack', /jobs\.mjs/],
  ['hang', /ran past its timeout of 200ms/],
])('the job "%s" times out, its thread is replaced, and the next job runs', async (name, stack) => {
  const mill = await oneThread();
  const error = await failureOf(mill.run(name, undefined, { timeout: 200 }));
  expect(error.code).toBe('JOB_TIMEOUT');
  expect(error.stack).toMatch(stack);
  expect(await mill.run('echo', 1)).toBe(1);
  expect((await mill.stats()).threads.replaced).toBe(1);
});

test('a thread that is ended while its stack is being read is replaced', async () => {
  allowErrors(/was told to stop/);
  const mill = await oneThread({ jobs: new URL('./fixtures/unreadable.mjs', import.meta.url) });
  const error = await failureOf(mill.run('unreadable', undefined, { timeout: 200, grace: 0 }));
  expect(error.code).toBe('JOB_TIMEOUT');
  expect(await mill.run('echo', 1)).toBe(1);
  expect((await mill.stats()).threads.replaced).toBe(1);
});

test('the host survives another thread that ends while a stack is being read', async () => {
  // Node crashes if a thread ends during a callback of the inspector on the main thread. This `emit` brings that about.
  const body = `
    const { EventEmitter, once } = await import('node:events');
    const { Session } = await import('node:inspector');
    const { Worker } = await import('node:worker_threads');
    await mill.run('echo', 1);
    const other = new Worker('setInterval(() => {}, 1000)', { eval: true, execArgv: [] });
    await once(other, 'online');
    Session.prototype.emit = function (...args) {
      other.terminate();
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 100);
      return EventEmitter.prototype.emit.apply(this, args);
    };
    console.log(await mill.run('spin', 0, { timeout: 50, grace: 0 }).catch((error) => error.code));
    await Promise.all([other.terminate(), mill.close()]);`;
  expect(await runProgram(body)).toEqual({ code: 0, stdout: 'JOB_TIMEOUT\n', stderr: '' });
});

test('a job times out where the inspector is not permitted', async () => {
  const model = process.allowedNodeEnvironmentFlags.has('--permission')
    ? '--permission'
    : '--experimental-permission';
  const program = `import('threadmill').then(async ({ createMill }) => {
    const mill = await createMill({ jobs: '${JOBS}', threads: 1 });
    console.log(await mill.run('spin', 0, { timeout: 50, grace: 0 }).catch((error) => error.code));
    await mill.close();
  })`;
  const ended = await runNode(model, '--allow-fs-read=*', '--allow-worker', '--eval', program);
  expect(ended).toMatchObject({ code: 0, stdout: 'JOB_TIMEOUT\n' });
});

test('a job in a native call is reported at its timeout, and keeps its thread until the call returns', async () => {
  // On a slow machine the call outlasts the mill's patience.
  allowErrors(/was told to stop, and has not/);
  const mill = await oneThread();
  expect((await failureOf(mill.run('native', undefined, { timeout: 50, grace: 0 }))).code).toBe(
    'JOB_TIMEOUT',
  );
  expect((await mill.stats()).threads).toMatchObject({ busy: 1, replaced: 0 });
  expect(await mill.run('echo', 1)).toBe(1);
});

test('waiting for a thread and for setup is outside the timeout', async () => {
  const mill = await oneThread();
  const sleeps = Array.from({ length: 10 }, () => mill.run('sleep', 100, { timeout: 900 }));
  expect(await Promise.all(sleeps)).toEqual(sleeps.map(() => 100));
  expect(await mill.run('prepared', undefined, { timeout: 250 })).toMatchObject({ setUps: 1 });
  expect(await mill.run('prepared')).toMatchObject({ setUps: 1 });
});

test('a setup that fails costs one attempt, and is tried again', async () => {
  const mill = await oneThread();
  await expect(mill.run('unprepared')).rejects.toThrow('Not yet');
  expect(await mill.run('unprepared')).toBe('ready');
});

test('isRunning turns false inside a loop that never yields, and a job that then returns keeps its thread', async () => {
  const mill = await oneThread();
  const cells = shared();
  const handle = await mill.add('act', { cells, does: 'watch' }, { grace: '1m' });
  await changed(cells);
  expect(await handle.cancel()).toBe(true);
  expect(await mill.run('echo', 1)).toBe(1);
  expect((await mill.stats()).threads.replaced).toBe(0);
  expect(await mill.get(handle.id)).toMatchObject({ state: 'cancelled', result: undefined });
});

test("the job's signal aborts in its thread, with the reason", async () => {
  const mill = await oneThread();
  const cells = shared();
  const listening = nextEvent(mill, 'progress');
  await mill.add('listen', { cells }, { grace: '1m' });
  await mill.cancel((await listening).id);
  await changed(cells);
  expect(cells[0]).toBe(1);
});

test('a cancelled job that was handed to a thread never starts', async () => {
  const mill = await oneThread();
  await warmUp(mill);
  const cells = shared();
  const [, behind, last] = await mill.addMany('act', [
    { cells, does: 'block' },
    { cells, at: 2 },
    { cells, at: 3 },
  ]);
  await changed(cells);
  expect(await behind.cancel()).toBe(true);
  letGo(cells);
  await last.result();
  expect([cells[2], cells[3]]).toEqual([0, 1]);
});

test('jobs behind a slow one move to another thread', async () => {
  const mill = await openMill({ jobs: JOBS, threads: 2 });
  await warmUp(mill);
  const cells = shared();
  const slow = mill.run('act', { cells, does: 'block' });
  const quick = await Promise.all(Array.from({ length: 50 }, () => mill.run('act', { cells, at: 2 })));
  letGo(cells);
  expect(quick).not.toContain(await slow);
});

test('a higher priority overtakes jobs that were handed to the thread', async () => {
  const mill = await oneThread();
  const [cells, turns] = [shared(), shared()];
  await warmUp(mill);
  await Promise.all(Array.from({ length: 200 }, () => mill.run('order', { cells: shared() })));
  const all = [mill.run('act', { cells, does: 'block' }), mill.run('order', { cells: turns })];
  await changed(cells);
  const urgent = await mill.add('order', { cells: turns }, { priority: 1 });
  await new Promise(setImmediate);
  await mill.stats();
  letGo(cells);
  expect([await urgent.result(), await all[1]]).toEqual([0, 1]);
});

test('transfer moves a buffer in, and back out if the job returns it', async () => {
  const mill = await oneThread();
  const bytes = new Uint8Array(100_000).fill(1);
  const adding = mill.add('stamp', bytes, { transfer: [bytes.buffer] });
  expect(bytes.length).toBe(0);
  const handle = await adding;
  const result = await handle.result();
  expect([result.length, result[0], result[1]]).toEqual([100_000, 9, 1]);
  expect((await mill.get(handle.id)).data).toBeUndefined();
  await expect(mill.run('echo', bytes)).rejects.toThrow('transferred away');
  await mill.run('stamp', result, { transfer: true });
  expect((await mill.get(handle.id)).result).toBeUndefined();
  await expect(mill.result(handle.id)).rejects.toMatchObject({ code: 'RESULT_GONE' });
  expect((await mill.run('allocate', 50_000)).length).toBe(50_000);
  expect(await mill.run('allocated')).toBe(0);
});

test('a transferred job has one attempt, and a pooled Buffer is copied', async () => {
  const mill = await oneThread();
  const handle = await mill.add('function', new Uint8Array(8), { transfer: true });
  await failureOf(handle.result());
  expect((await mill.get(handle.id)).attempts).toHaveLength(1);
  await expect(mill.deadLetters.retry(handle.id)).rejects.toMatchObject({ code: 'UNSUPPORTED' });
  const small = Buffer.from('abc');
  expect(await mill.run('echo', small, { transfer: true })).toEqual(Buffer.from('abc'));
  expect(small.toString()).toBe('abc');
});

test('services run on the main thread, and their errors come back whole', async () => {
  const users = {
    base: 10,
    find(id) {
      return { id: this.base + id, seen: new Date(0) };
    },
    fail: () => Promise.reject(Object.assign(new TypeError('No such user'), { code: 'MISSING' })),
  };
  const mill = await oneThread({ services: { users } });
  expect(await mill.run('ask', ['find', 1])).toEqual({ id: 11, seen: new Date(0) });
  await expect(mill.run('ask', ['fail'])).rejects.toMatchObject({ name: 'TypeError', code: 'MISSING' });
  await expect(mill.run('ask', ['fnid'])).rejects.toThrow('has no users.fnid. Did you mean "find"?');
});

test('what a job prints is printed, whether the program closes, just ends, or the thread is ended', async () => {
  const closed = await runProgram(`mill.add('print', 'one'); await mill.close(); process.exit();`);
  expect(closed).toEqual({ code: 0, stdout: 'one\n', stderr: 'one\n' });
  expect(await runProgram(`mill.add('print', 'two');`)).toEqual({
    code: 0,
    stdout: 'two\n',
    stderr: 'two\n',
  });
  const ended = await runProgram(`await mill.run('print and spin', 'x', { timeout: 500 }).catch(() => {});`);
  expect(ended.stdout).toBe('x 1\nx 2\nx 3\n');
});

test('a job that nothing will settle neither hangs the program nor lets it end early', async () => {
  const body = `mill.run('hang', undefined, { timeout: 300 }).catch((error) => console.log(error.code));`;
  expect(await runProgram(body, { statsEvery: '1s' })).toEqual({
    code: 0,
    stdout: 'JOB_TIMEOUT\n',
    stderr: '',
  });
});

test('a failure that nobody awaits is logged, and is no unhandled rejection', async () => {
  const { code, stderr } = await runProgram(`mill.add('throw', 'permanent');`);
  expect(code).toBe(0);
  expect(stderr).toMatch(/"throw".*dead letter.*Never again/);
});

test('a mill that closes while threads are being replaced ends its program cleanly', async () => {
  const body = `await Promise.allSettled([1, 2, 3, 4].map(() => mill.run('exit'))); await mill.close();`;
  expect(await runProgram(body, { threads: 4 })).toEqual({ code: 0, stdout: '', stderr: '' });
});

test('teardown runs at close in each thread that was set up', async () => {
  process.env.SHOW_TEARDOWN = '1';
  const { stdout } = await runProgram(`await mill.run('prepared'); await mill.close();`, { threads: 2 });
  process.env.SHOW_TEARDOWN = '';
  expect(stdout).toBe('torn down 1\n');
});
