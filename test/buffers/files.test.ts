import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, mkdtempSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { promisify } from 'node:util';
import { crc32 } from 'node:zlib';
import fc from 'fast-check';
import { createMill } from 'threadmill';
import { afterAll, expect, onTestFinished, test } from 'vitest';

const root = mkdtempSync(join(tmpdir(), 'threadmill-'));
afterAll(() => rmSync(root, { recursive: true }));

const newDir = () => mkdtempSync(join(root, 'd'));
const fixture = (name) => join(import.meta.dirname, 'fixtures', name);
const numbers = (from, to) => Array.from({ length: to - from }, (_, n) => from + n);

function files(dir, ending = '.segment') {
  const names = readdirSync(join(dir, 'logs')).filter((name) => name.endsWith(ending));
  return names.sort().map((name) => join(dir, 'logs', name));
}

function edit(path, change) {
  const bytes = readFileSync(path);
  writeFileSync(path, change(bytes) ?? bytes);
}

const flip = (at) => (bytes) => {
  bytes[(at + bytes.length) % bytes.length] ^= 0x10;
};

async function withBuffer(dir, use, options = {}) {
  const mill = await createMill({ work: false });
  try {
    return await use(mill.buffer('logs', { dir, ...options }));
  } finally {
    await mill.close();
  }
}

/** All the items, with each report of damage in its place among them. */
async function drain(buffer) {
  const seen: unknown[] = [];
  for (;;) {
    const items = await buffer.take(1000).catch((error) => {
      expect(error.code).toBe('BUFFER_DAMAGED');
      return [error];
    });
    if (items.length === 0) return seen;
    seen.push(...items);
  }
}

const damage = (text) => expect.objectContaining({ message: expect.stringContaining(text) });

/** The numbers 100 to 189, ten to a record of 67 bytes, and three records to a file. */
async function threeFiles() {
  const dir = newDir();
  const fill = async (buffer) => {
    for (let n = 100; n < 190; n += 10) await buffer.push(...numbers(n, n + 10));
  };
  await withBuffer(dir, fill, { segmentSize: 210 });
  expect(files(dir).map((path) => statSync(path).size)).toEqual([201, 201, 201]);
  return dir;
}

test('a reopened buffer goes on where it was, and consumed files are deleted', async () => {
  const dir = await threeFiles();
  expect(await withBuffer(dir, (buffer) => buffer.take(35))).toEqual(numbers(100, 135));
  expect(files(dir)).toHaveLength(2);
  await withBuffer(dir, async (buffer) => {
    await buffer.push(190);
    expect(await buffer.size()).toBe(56);
    expect(await drain(buffer)).toEqual(numbers(135, 191));
  });
  expect(readdirSync(join(dir, 'logs'))).toEqual(['cursor']);
});

test('files of the first format still open', async () => {
  const dir = newDir();
  cpSync(fixture('format-1'), dir, { recursive: true });
  expect(await withBuffer(dir, drain)).toEqual(['two\nlines', { at: new Date(0), id: 1n }, null, 'é😀']);
});

test('files of a later format are refused and left alone', async () => {
  const dir = await threeFiles();
  edit(files(dir)[2], (bytes) => {
    bytes[3] = 2;
    bytes.writeUInt32LE(crc32(bytes.subarray(0, 24)), 24);
  });
  await expect(withBuffer(dir, (buffer) => buffer.take(1))).rejects.toMatchObject({ code: 'UNSUPPORTED' });
  expect(files(dir)).toHaveLength(3);
});

test.each([
  ['in its body', (bytes) => bytes.subarray(0, -1), 180],
  ['in its header', (bytes) => bytes.subarray(0, -60), 180],
  ['before zeros', (bytes) => Buffer.concat([bytes.subarray(0, -5)], 4096), 180],
  ['at the start of a file', (bytes) => bytes.subarray(0, 40), 160],
])('a last record that is torn %s is dropped', async (_, tear, end) => {
  const dir = await threeFiles();
  edit(files(dir)[2], tear);
  await withBuffer(dir, (buffer) => buffer.push('new'));
  expect(await withBuffer(dir, drain)).toEqual([...numbers(100, end), 'new']);
});

test.each([
  ['a body', 1, flip(100), 140, 150, 10],
  ['a length', 1, flip(67 + 6), 140, 150, 10],
  ['the end of an older file', 0, (bytes) => bytes.subarray(0, -1), 120, 130, 10],
  ['the last body', 2, flip(-2), 180, 190, 10],
  ['the last length', 2, flip(134 + 6), 180, 190, 1],
])(
  'damage to %s is reported once, in its place, and a copy is kept',
  async (_, file, harm, from, to, lost) => {
    const dir = await threeFiles();
    edit(files(dir)[file], harm);
    const damaged = readFileSync(files(dir)[file]);
    const report = damage(`At least ${lost} of its items`);
    expect(await withBuffer(dir, drain)).toEqual([...numbers(100, from), report, ...numbers(to, 190)]);
    expect(readFileSync(files(dir, '.damaged')[0])).toEqual(damaged);
    expect(await withBuffer(dir, drain)).toEqual([]);
  },
);

test.each([0, 1, 2])('a missing file is reported (%i)', async (file) => {
  const dir = await threeFiles();
  rmSync(files(dir)[file]);
  const expected: unknown[] = numbers(100, 190);
  expected.splice(file * 30, 30, damage('At least 30'));
  expect(await withBuffer(dir, drain)).toEqual(expected);
});

test('a missing newest file is still reported after an opening that read nothing', async () => {
  const dir = await threeFiles();
  rmSync(files(dir)[2]);
  expect(await withBuffer(dir, (buffer) => buffer.take(5))).toEqual(numbers(100, 105));
  expect(await withBuffer(dir, drain)).toEqual([...numbers(105, 160), damage('At least 30')]);
});

test('large pushes of any text come back whole from disk', async () => {
  const dir = newDir();
  const pushes = [3000, 128, 129, 1].map((count) =>
    numbers(0, count).map((n) => `é😀\n${'x'.repeat(n % 90)}`),
  );
  await withBuffer(dir, async (buffer) => {
    for (const items of pushes) await buffer.push(...items);
  });
  expect(await withBuffer(dir, drain)).toEqual(pushes.flat());
});

test('a file that is deleted while the buffer is open is reported, and does not block it', async () => {
  const dir = await threeFiles();
  await withBuffer(dir, async (buffer) => {
    await buffer.size();
    rmSync(files(dir)[0]);
    expect(await drain(buffer)).toEqual([damage('At least 30'), ...numbers(130, 190)]);
  });
});

test('a damaged cursor is reported, and nothing is lost', async () => {
  const dir = await threeFiles();
  await withBuffer(dir, (buffer) => buffer.take(35));
  edit(files(dir, 'cursor')[0], flip(13));
  expect(await withBuffer(dir, drain)).toEqual([damage('cursor'), ...numbers(130, 190)]);
});

test('whatever is written over a file, no item is invented, repeated, or lost in silence', async () => {
  const intact = await threeFiles();
  const splice = fc.record({
    file: fc.nat(2),
    at: fc.nat(200),
    remove: fc.nat(80),
    // A zero at the very end is what a torn write leaves.
    insert: fc.uint8Array({ min: 1, maxLength: 80 }),
  });
  const survives = fc.asyncProperty(splice, fc.constantFrom(64, 100, 4096), async (harm, memory) => {
    const dir = newDir();
    cpSync(intact, dir, { recursive: true });
    const { file, at, remove, insert } = harm;
    edit(files(dir)[file], (bytes) =>
      Buffer.concat([bytes.subarray(0, at), insert, bytes.subarray(at + remove)]),
    );
    const seen = await withBuffer(dir, drain, { memory });
    let next = 100;
    for (const [index, item] of seen.entries()) {
      if (item instanceof Error) continue;
      if (seen[index - 1] instanceof Error) expect(item).toBeGreaterThanOrEqual(next);
      else expect(item).toBe(next);
      next = Number(item) + 1;
    }
    const mayLookTorn = file === 2 && insert.length < remove;
    if (!mayLookTorn && !(seen.at(-1) instanceof Error)) expect(next).toBe(190);
    expect(seen.filter((item) => Number(item) < 190).length).toBeGreaterThanOrEqual(60);
  });
  await fc.assert(survives, { seed: 5, numRuns: 150 });
});

test('any mix of calls and restarts behaves as a list does', async () => {
  const step = fc.tuple(fc.constantFrom('push', 'take', 'both', 'fail'), fc.integer({ min: 1, max: 40 }));
  const sizes = fc.record({
    memory: fc.integer({ min: 64, max: 600 }),
    segmentSize: fc.integer({ min: 64, max: 600 }),
  });
  const lives = fc.array(fc.array(step, { maxLength: 15 }), { maxLength: 3 });
  const matches = fc.asyncProperty(lives, sizes, async (lives, options) => {
    const dir = newDir();
    let [start, end] = [0, 0];
    const live = async (buffer, steps) => {
      for (const [call, count] of steps) {
        const stored = end;
        if (call === 'push' || call === 'both') end += count;
        const pushes = numbers(stored, end).map((n) => buffer.push(n));
        if (call === 'fail') await buffer.consume(count, () => Promise.reject()).catch(() => {});
        else if (call !== 'push') {
          const items = await buffer.take(count);
          expect(items.length).toBeGreaterThanOrEqual(Math.min(count, stored - start));
          expect(items).toEqual(numbers(start, start + Math.min(count, items.length)));
          start += items.length;
        }
        await Promise.all(pushes);
        expect(await buffer.size()).toBe(end - start);
      }
    };
    for (const steps of lives) await withBuffer(dir, (buffer) => live(buffer, steps), options);
    expect(await withBuffer(dir, drain)).toEqual(numbers(start, end));
  });
  await fc.assert(matches, { seed: 5, numRuns: 50 });
});

test('a push that resolved survives SIGKILL, and the dead owner is replaced', async () => {
  const dir = newDir();
  let next = 0;
  for (const killAfter of [1, 17, 60, 5]) {
    const child = spawn(process.execPath, [fixture('pusher.mjs'), dir, String(next)], {
      stdio: [0, 'pipe', 2],
    });
    onTestFinished(() => void child.kill('SIGKILL'));
    const exited = once(child, 'exit');
    const acknowledged: number[] = [];
    for await (const line of createInterface(child.stdout)) {
      if (acknowledged.push(Number(line)) === killAfter) child.kill('SIGKILL');
    }
    await exited;
    const kept = (await withBuffer(dir, drain)).map((item) => item.n);
    expect(kept).toEqual(numbers(next, next + kept.length));
    expect(kept).toContain(acknowledged.at(-1));
    next += kept.length;
  }
});

async function withSmallFiles(program, dir) {
  const limited = ['-c', 'ulimit -f 2048 && exec "$@"', 'sh', process.execPath, fixture(program), dir];
  return (await promisify(execFile)('sh', limited)).stdout;
}

test('a write that the system refuses rejects that push and harms no other', async () => {
  const dir = newDir();
  expect(await withSmallFiles('filler.mjs', dir)).toBe('EFBIG\n');
  expect(await withBuffer(dir, drain)).toEqual(['first', 'second']);
});

test('the empty file of a refused push costs no later item, even after a crash', async () => {
  const [dir, crashed] = [newDir(), newDir()];
  await withBuffer(dir, (buffer) => buffer.push('a'));
  expect(await withSmallFiles('refused.mjs', dir)).toBe('EFBIG\n');
  await withBuffer(dir, async (buffer) => {
    await buffer.size();
    cpSync(dir, crashed, { recursive: true, filter: (path) => !statSync(path).isSocket() });
  });
  expect(await withBuffer(crashed, (buffer) => buffer.push('b', 'c').then(() => buffer.take(1)))).toEqual([
    'a',
  ]);
  expect(await withBuffer(crashed, drain)).toEqual(['b', 'c']);
});

test.each([
  ['short', ''],
  ['long', 'deep/'.repeat(40)],
])('of mills that open a folder with a %s path together, one owns it until it closes', async (_, below) => {
  const dir = join(newDir(), below);
  const mills = await Promise.all(numbers(0, 4).map(() => createMill({ work: false })));
  const outcomes = await Promise.allSettled(mills.map((mill) => mill.buffer('logs', { dir }).push(1)));
  const codes = outcomes.map((outcome) => outcome.reason?.code);
  expect(codes.toSorted()).toEqual(['BUFFER_LOCKED', 'BUFFER_LOCKED', 'BUFFER_LOCKED', undefined]);
  await mills[codes.indexOf(undefined)].close();
  expect(await mills[codes.indexOf('BUFFER_LOCKED')].buffer('logs', { dir }).take(9)).toEqual([1]);
  await Promise.all(mills.map((mill) => mill.close()));
});

test('any name is a buffer of its own inside the folder', async () => {
  const dir = newDir();
  const names = ['..', '../up', 'a/b', 'a%2Fb', 'logs', 'Logs', 'é'.repeat(255), `${'é'.repeat(254)}e`];
  const mill = await createMill({ work: false });
  for (const name of names) await mill.buffer(name, { dir }).push(name);
  for (const name of names) expect(await mill.buffer(name, { dir }).take(9)).toEqual([name]);
  await mill.close();
  expect(new Set(readdirSync(dir).map((name) => name.toLowerCase())).size).toBe(names.length);
});

test('items that were taken past a consume stay gone when the buffer is opened again', async () => {
  const step = fc.record({
    push: fc.nat(9),
    hold: fc.integer({ min: 1, max: 9 }),
    take: fc.nat(4),
    fails: fc.boolean(),
  });
  const property = fc.asyncProperty(
    fc.array(fc.array(step, { maxLength: 5 }), { maxLength: 4 }),
    async (lives) => {
      const dir = newDir();
      const model: number[] = [];
      let next = 0;
      const live = (steps) => async (buffer) => {
        for (const { push, hold, take, fails } of steps) {
          const pushed = numbers(next, next + push);
          next += push;
          model.push(...pushed);
          await buffer.push(...pushed);
          const use = async (items) => {
            expect(items).toEqual(model.slice(0, hold));
            expect(await buffer.take(take)).toEqual(model.splice(hold, take));
            if (fails) throw 'failed';
            model.splice(0, hold);
          };
          await buffer.consume(hold, use).catch((error) => expect(error).toBe('failed'));
          expect(await buffer.size()).toBe(model.length);
        }
      };
      for (const steps of lives) await withBuffer(dir, live(steps), { memory: 64, segmentSize: 100 });
      expect(await withBuffer(dir, drain)).toEqual(model);
    },
  );
  await fc.assert(property, { seed: 5, numRuns: 40 });
});
