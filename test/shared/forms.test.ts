import { join } from 'node:path';
import { inspect, isDeepStrictEqual } from 'node:util';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { JOBS, nextEvent, openMill, runNode } from '../support/mill.ts';

const list = (length, make) => Array.from({ length }, (_, index) => make(index));
const nest = (depth, wrap) => list(depth, () => 0).reduce(wrap, 0);

class Point {
  x = 1;
}

class Row extends Array {
  toJSON() {
    return this.join();
  }
}

const WITH_SECRETS = [
  Row.of(1, 2),
  Object.defineProperty({ a: 1 }, 'toJSON', { value: () => 'hidden' }),
  Object.create(Object.assign(Object.create(null), { inherited() {} })),
];

const key = fc.oneof(
  fc.string({ unit: 'binary', maxLength: 3 }),
  fc.constantFrom('$threadmill', 'of', '__proto__', 'toString', '0', '7', 'a', 'b'),
);

/** Around the lengths at which a string or a buffer takes another route. */
const length = fc.constantFrom(0, 14, 15, 16, 20, 21, 32, 33, 142, 143, 255, 256, 4095, 4096, 8192, 70_000);

const leaf = fc.oneof(
  { weight: 8, arbitrary: fc.oneof(fc.double(), fc.integer(), fc.string({ unit: 'binary' }), fc.boolean()) },
  fc.constantFrom(
    undefined,
    null,
    -0,
    2 ** 31,
    -(2 ** 31),
    '\0',
    '\ud800',
    new Point(),
    /a/gi,
    new URL('a:b'),
  ),
  fc.constantFrom(...WITH_SECRETS),
  fc.oneof(fc.bigInt(), fc.date(), fc.float32Array(), fc.bigInt64Array(), fc.sparseArray(fc.nat())),
  fc.tuple(fc.constantFrom('a', 'ÿ', 'Ā', '😀', '"'), length).map(([unit, times]) => unit.repeat(times)),
  length.map((size) => Buffer.alloc(size + 3, 'threadmill').subarray(3)),
  length.map((size) => new DataView(new Uint8Array(size + 2).fill(7).buffer, 1, size)),
  fc
    .tuple(length, fc.constantFrom(0.5, -0, Number.NaN, '1', undefined))
    .map(([size, last]) => [...list(size, Math.sqrt), last]),
  length.map((size) => Object.fromEntries(list(Math.min(size, 2048), (index) => [`key${index}`, index]))),
);

const valueOver = (leaves) =>
  fc.letrec((tie) => ({
    value: fc.oneof(
      { maxDepth: 3 },
      leaves,
      fc.array(tie('value'), { maxLength: 4 }),
      fc.dictionary(key, tie('value'), { maxKeys: 4 }),
      fc.array(fc.tuple(tie('value'), tie('value')), { maxLength: 2 }).map((pairs) => new Map(pairs)),
      fc.array(tie('value'), { maxLength: 2 }).map((items) => new Set(items)),
      tie('value').map((cause) => Object.assign(new TypeError('Bad', { cause }), { stack: '' })),
    ),
  })).value;

const ring = { list: [new Map()] };
ring.list[0].set('back', ring);

const refused = fc.constantFrom(
  () => {},
  Symbol('s'),
  Promise.resolve(),
  new WeakMap(),
  new Number(1),
  ring,
  Object.assign([], { length: 2 ** 30 }),
  ...[498, 499, 500].map((depth) => nest(depth, (inner) => ({ inner }))),
  ...[249, 250].map((depth) => nest(depth, (inner) => new Map([[1, inner]]))),
);

/** This shows the order of keys, prototypes, holes and -0 too. */
const shown = (value) => inspect(value, { depth: 20, maxArrayLength: 300, maxStringLength: null });

test.each([
  ['comes back', valueOver(leaf)],
  ['is refused', valueOver(fc.oneof(fc.integer(), refused))],
])('what %s is the same in memory and on a store', async (_, values) => {
  const store = `sqlite:${join(process.env.TMPDIR, `${crypto.randomUUID()}.db`)}`;
  const mill = await openMill({ jobs: JOBS, threads: 1, connections: { store }, keep: { count: 0 } });
  const fateOf = (value, options) =>
    mill.run('echo', value, options).then(
      (result) => ({ result }),
      ({ code, message }) => ({ code, message }),
    );
  const agree = async (value) => {
    const [inMemory, onStore] = await Promise.all([fateOf(value), fateOf(value, { connection: 'store' })]);
    expect(shown(inMemory)).toBe(shown(onStore));
    expect(isDeepStrictEqual(inMemory, onStore) || shown(onStore).includes('Invalid Date')).toBe(true);
    expect(inMemory.code).toBeOneOf([undefined, 'INVALID_DATA']);
  };
  await fc.assert(fc.asyncProperty(values, agree), { seed: 1, numRuns: 300 });
});

test('a record in memory holds the data and the result that its job had', async () => {
  const mill = await openMill({ jobs: JOBS, threads: 1, keep: { count: 2 } });
  const isKept = async (value) => {
    const handle = await mill.add('echo', value);
    const expected = await handle.result();
    const { data, result } = await mill.get(handle.id);
    for (const kept of [data, result]) {
      expect(shown(kept)).toBe(shown(expected));
      expect(isDeepStrictEqual(kept, expected) || shown(kept).includes('Invalid Date')).toBe(true);
    }
  };
  const values = fc.array(valueOver(leaf), { maxLength: 6 });
  await fc.assert(fc.asyncProperty(values, isKept), { seed: 1, numRuns: 150 });
});

test('a result that is asked for after its record has gone is still its own', async () => {
  const mill = await openMill({ jobs: JOBS, threads: 1, keep: { count: 1 } });
  const make = (n) => ({ text: `${n}€`.padEnd(20_000, n), bytes: Buffer.alloc(100_000, n) });
  const handles = [];
  for (let n = 0; n < 12; n++) {
    const completed = nextEvent(mill, 'completed');
    handles.push(await mill.add('echo', make(n), { id: `job${n}` }));
    await completed;
    // A duplicate's handle gets its result from the record.
    if (n % 2) handles[n] = await mill.add('echo', 'other', { id: `job${n}` });
    expect(await mill.get(`job${n - 1}`)).toBeUndefined();
  }
  const results = await Promise.all(handles.map((handle) => handle.result()));
  expect(results.findIndex((result, n) => !isDeepStrictEqual(result, make(n)))).toBe(-1);
});

test.each(['get', 'remove'])('records leave no shared memory behind after %s', async (call) => {
  const { stdout, stderr } = await runNode(
    '--input-type=module',
    '--eval',
    `import { createMill } from 'threadmill';
     const mill = await createMill({ jobs: '${JOBS}', threads: 1, keep: { count: 2 } });
     let bytes = 0;
     globalThis.SharedArrayBuffer = new Proxy(SharedArrayBuffer, {
       construct: (Shared, [size]) => ((bytes += size), new Shared(size)),
     });
     for (let n = 0; n < 100; n++) {
       const handle = await mill.add('echo', Buffer.alloc(2 ** 18, n));
       await handle.result();
       await mill.${call}(handle.id);
     }
     await mill.close();
     console.log(bytes / 2 ** 19);`,
  );
  // In records' worth of memory.
  expect(Number.parseFloat(stdout), stderr).toBeLessThan(20);
});

test('data of many sizes, sent at once, comes back to the right callers', async () => {
  const mill = await openMill({ jobs: JOBS, threads: 2 });
  const sizes = [1, 300, 5000, 70_000, 300_000, 1_100_000];
  const make = (n) => {
    const size = sizes[n % sizes.length] + n;
    return [Buffer.alloc(size, `${n},`), `${n}é`.padEnd(size, n), `${n}€`.padEnd(size, n)][n % 5] ?? n;
  };
  for (const call of [
    (n) => mill.run('echo', make(n)),
    async (n) => (await mill.add('echo', make(n))).result(),
  ]) {
    for (let first = 0; first < 240; first += 60) {
      const results = await Promise.all(list(60, (index) => call(first + index)));
      expect(results.findIndex((result, index) => !isDeepStrictEqual(result, make(first + index)))).toBe(-1);
    }
  }
});

test('a getter that adds a job spoils neither snapshot', async () => {
  const mill = await openMill({ jobs: JOBS, threads: 1 });
  let inner: unknown;
  const data = {
    before: { n: 1 },
    get during() {
      inner = mill.run('echo', [{ other: 'shape' }, { n: 2 }]);
      return { n: 3 };
    },
  };
  expect(await mill.run('echo', data)).toEqual({ before: { n: 1 }, during: { n: 3 } });
  expect(await inner).toEqual([{ other: 'shape' }, { n: 2 }]);
});

test('a large buffer is copied at the call, and its record is apart from job and caller', async () => {
  const mill = await openMill({ jobs: JOBS, threads: 1 });
  const bytes = new Uint8Array(100_000).fill(1);
  const adding = mill.add('stamp', bytes);
  bytes.fill(2);
  const handle = await adding;
  (await handle.result()).fill(3);
  (await mill.get(handle.id)).result.fill(4);
  const { data, result } = await mill.get(handle.id);
  expect([data[0], data[1], result[0], result[1]]).toEqual([1, 1, 9, 1]);
});

test('the record of a run keeps no large data or result, unless the call gave an id', async () => {
  const mill = await openMill({ jobs: JOBS, threads: 1 });
  const large = Buffer.alloc(100_000, 1);
  const completed = nextEvent(mill, 'completed');
  (await mill.run('echo', large)).fill(2);
  const { id, data, result } = await completed;
  expect([data.equals(large), result.equals(large)]).toEqual([true, true]);
  expect(await mill.get(id)).toMatchObject({ state: 'completed', data: undefined, result: undefined });
  await expect(mill.result(id)).rejects.toMatchObject({ code: 'RESULT_GONE' });
  (await mill.run('echo', large, { id: 'kept' })).fill(2);
  expect((await mill.result('kept')).equals(large)).toBe(true);
});

test('a short string keeps alive neither the text that it was cut from, nor the result that it came in', async () => {
  const { stdout, stderr } = await runNode(
    '--expose-gc',
    '--input-type=module',
    '--eval',
    `import { createMill, defineJob } from 'threadmill';
     const job = defineJob({ name: 'job', runIn: 'main', run: () => ({ id: crypto.randomUUID(), text: 'a'.repeat(4000) }) });
     const mill = await createMill({ jobs: job, keep: { count: 100 } });
     const ids = [];
     for await (const { id } of mill.map(job, Array(10_000))) ids.push(id);
     for (let n = 0; n < 100; n++) await mill.run(job, { title: (n + '€'.repeat(200_000)).slice(-40) });
     gc();
     console.log(process.memoryUsage().heapUsed / 2 ** 20, ids.length);`,
  );
  expect(Number.parseFloat(stdout), stderr).toBeLessThan(30);
});
