import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { defineJob } from 'threadmill';
import { sqlite } from 'threadmill/sqlite';
import { describe, expect, onTestFinished, test } from 'vitest';
import { allowErrors } from '../support/errors.ts';
import { failureOf, gate, mainJob, openMill, runProgram } from '../support/mill.ts';
import { range, suspendedAt } from './support.ts';
import { REPORTING, readOn } from './watch.ts';

function newFile() {
  const folder = mkdtempSync(join(tmpdir(), 'threadmill-watch-'));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return join(folder, 'jobs.db');
}

/** A mill that only adds. Its reads of records and journals are in `calls`, and fail while `store.isDown`. */
async function openWeb(file) {
  const [driver, calls, store] = [sqlite(file), [], { isDown: false }];
  const spy = (part, method, describe) => {
    const call = part[method];
    part[method] = async (...args) => {
      calls.push(describe(...args));
      if (store.isDown) throw Object.assign(new Error('Out of reach'), { transient: true });
      return call(...args);
    };
  };
  spy(driver.records, 'get', (ids, options) => `${options?.brief ? 'brief' : 'whole'} ${ids.length}`);
  spy(driver.journals, 'read', (queries) => `journals ${queries.length}`);
  const web = await openMill({ connection: driver, work: false });
  /** Resolves to the next calls. */
  async function next(count) {
    calls.length = 0;
    await expect.poll(() => calls.length, { interval: 10 }).toBeGreaterThanOrEqual(count);
    return calls.slice(0, count);
  }
  return { web, driver, calls, store, next };
}

const waits = mainJob('waits', async (_, job) => {
  await job.waitFor('go');
  job.log('done');
});

describe('the poll', () => {
  test('a thousand watchers of a thousand jobs share one call, which reads no data', async () => {
    const { web, calls, next } = await openWeb(newFile());
    const added = await web.addMany(waits, range(1000));
    const watches = added.map(({ id }) => web.watch(id));
    calls.length = 0;
    await Promise.all(watches.map((events) => readOn(events, 'waiting')));
    expect(calls.slice(0, 11)).toEqual([...range(10).map(() => 'whole 100'), 'journals 1000']);
    expect(await next(3)).toEqual(range(3).map(() => 'brief 1000'));
    await Promise.all(watches.slice(1).map((events) => events.return()));
    expect(await next(2)).toEqual(['brief 1', 'brief 1']);
  });

  test('a thousand watchers of a running job ask once for it, and stop asking with their signal', async () => {
    const [file, step, end] = [newFile(), gate(), gate()];
    const runs = mainJob('runs', async (_, job) => {
      await job.step('first', () => step.opened);
      await end.opened;
    });
    await openMill({ connection: `sqlite:${file}`, jobs: runs });
    const { web, calls, next } = await openWeb(file);
    const { id } = await web.add(runs);
    const controller = new AbortController();
    const watches = range(1000).map(() => web.watch(id, { signal: controller.signal }));
    await Promise.all(watches.map((events) => readOn(events, 'running')));
    step.open();
    await Promise.all(watches.map((events) => readOn(events, 'first completed')));
    expect((await next(4)).sort()).toEqual(['journals 1', 'journals 1', 'whole 1', 'whole 1']);
    const ends = Promise.allSettled(watches.map((events) => events.next()));
    controller.abort();
    expect(new Set((await ends).map(({ reason }) => reason))).toEqual(new Set([controller.signal.reason]));
    // Only a later watch is polled for.
    const other = await web.add(waits);
    await readOn(web.watch(other.id), 'waiting');
    expect(await next(2)).toEqual(['brief 1', 'brief 1']);
    expect(calls).not.toContain('whole 1');
    end.open();
  });

  test('a job that ran between two polls is noticed, though it is suspended until the same time', async () => {
    const file = newFile();
    const both = mainJob('both', (_, job) =>
      Promise.all([job.waitFor('a'), job.waitFor('b', { timeout: '1h' })]),
    );
    const worker = await openMill({ connection: `sqlite:${file}`, jobs: both });
    const { web, driver } = await openWeb(file);
    const { id } = await worker.add(both);
    const { dueAt } = await suspendedAt(worker, id, 'b');
    const { get } = driver.records;
    let held = Promise.resolve();
    driver.records.get = async (...args) => {
      await held;
      return (await get(...args)).map((job) => ({ ...job, dueAt }));
    };
    const events = web.watch(id);
    await readOn(events, 'b waiting');
    held = worker
      .send(id, 'a')
      .then(() => expect.poll(async () => (await worker.get(id)).waitingFor).toHaveLength(1));
    expect((await readOn(events, 'delayed b')).slice(-2)).toEqual(['a completed', 'delayed b']);
  });

  test('a watch outlasts a store that fails, and misses nothing', async () => {
    allowErrors(/Out of reach/);
    const file = newFile();
    const worker = await openMill({ connection: `sqlite:${file}`, jobs: waits });
    const { web, store, next } = await openWeb(file);
    const { id } = await worker.add(waits);
    await suspendedAt(worker, id, 'go');
    const events = web.watch(id);
    await readOn(events, 'go waiting');
    store.isDown = true;
    const [rest, late] = [readOn(events), readOn(web.watch(id))];
    await worker.send(id, 'go');
    await worker.result(id);
    await next(2);
    store.isDown = false;
    for (const seen of [await rest, await late]) {
      expect(seen.pop()).toBe('completed');
      expect(seen.sort()).toEqual(['go completed', 'log done']);
    }
    expect(web.errors[0].message).toBe('Out of reach');
  });
});

test('a reader that waits keeps its process alive, and one that has left does not', async () => {
  const connection = `sqlite:${newFile()}`;
  const worker = await openMill({ connection, jobs: waits });
  const { id } = await worker.add(waits);
  await suspendedAt(worker, id, 'go');
  const program = runProgram(
    `for await (const event of mill.watch('${id}')) break;
     await mill.watch('${id}').next();
     const events = mill.watch('${id}');
     await events.next();
     await mill.send('${id}', 'begun');
     for await (const { state } of events) if (state === 'completed') console.log(state);
     const { id } = await mill.add('echo');
     await mill.watch(id).next();`,
    { connection, work: false },
  );
  await expect.poll(async () => (await worker.steps(id)).unread).toHaveLength(1);
  await worker.send(id, 'go');
  expect(await program).toEqual({ code: 0, stdout: 'completed\n', stderr: '' });
});

test('a slow reader is kept every step, the latest lines and progress, and the end', async () => {
  const chatty = mainJob('chatty', async (_, job) => {
    for (const round of range(30))
      await job.step(`round ${round}`, () => {
        for (const line of range(100)) job.log(100 * round + line);
        job.progress(round, 'on');
      });
  });
  const mill = await openMill({ jobs: chatty });
  await mill.pause();
  const { id } = await mill.add(chatty);
  const [slow, quick] = [mill.watch(id), mill.watch(id)];
  await Promise.all([slow.next(), quick.next()]);
  await mill.resume();
  const only = (seen, pattern) => seen.filter((line) => pattern.test(line));
  const lines = range(3000).map((line) => `log ${line}`);
  expect(only(await readOn(quick), /^log/)).toEqual(lines);
  const seen = await readOn(slow);
  expect(only(seen, /^log/)).toEqual(lines.slice(-1000));
  expect(only(seen, /^round/)).toHaveLength(30);
  expect(only(seen, /%/)).toEqual(['29% on']);
  expect(seen.at(-1)).toBe('completed');
});

test('watch refuses a bad id or option, and a closed mill', async () => {
  const mill = await openMill({ connection: `sqlite:${newFile()}`, work: false });
  expect(() => mill.watch(7)).toThrow("A job's id");
  expect(() => mill.watch('id', { signl: 1 })).toThrow('signal');
  await mill.close();
  expect(await failureOf(mill.watch('id').next())).toMatchObject({ code: 'MILL_CLOSED' });
});

test('a store that keeps no records has no watch and no steps', async () => {
  const driver = sqlite(newFile());
  Object.assign(driver.traits, { lacks: ['records'] });
  const mill = await openMill({ connection: driver, work: false });
  for (const call of [() => mill.watch('id').next(), () => mill.steps('id')])
    expect(await failureOf(call())).toMatchObject({
      code: 'UNSUPPORTED',
      message: expect.stringContaining('state'),
    });
});

describe('the detail of progress', () => {
  test.each(['thread', 'main'])(
    'a tight loop in %s makes few events, and its last is among them',
    async (place) => {
      const mill = await openMill({ jobs: REPORTING, threads: 1 });
      const rows = [];
      mill.on('progress', ({ progressDetail }) => rows.push(progressDetail.row));
      await mill.run(`rows in ${place}`, 50_000);
      expect(rows.slice(0, 3)).toEqual([1, 2, 3]);
      expect(rows.at(-1)).toBe(50_000);
      expect(rows.length).toBeLessThan(5000);
    },
  );

  test('the last report of a loop arrives while the job goes on', async () => {
    const end = gate();
    const mill = await openMill({ jobs: REPORTING, threads: 1, services: { wait: () => end.opened } });
    const { id } = await mill.add('lingers', 1000);
    expect((await readOn(mill.watch(id), '50% 1000')).at(-1)).toBe('50% 1000');
    end.open();
  });

  test('one that is too large or cannot be stored is refused, and a call without one clears it', async () => {
    const tries = mainJob('tries', (_, job) => {
      job.progress(1, 'x'.repeat(4094));
      expect(() => job.progress(2, 'é'.repeat(2048))).toThrow('4098 bytes, and the most is 4096');
      expect(() => job.progress(2, { save() {} })).toThrow('detail.save is a function');
      job.progress(1);
    });
    const mill = await openMill({ jobs: tries });
    const handle = await mill.add(tries, undefined, { attempts: 1 });
    await handle.result();
    expect(await mill.get(handle.id)).toMatchObject({ progress: 1, progressDetail: undefined });
  });

  test("a batch's goes to each of its jobs, and to their watchers", async () => {
    const end = gate();
    const bulk = defineJob({
      name: 'bulk',
      runIn: 'main',
      batch: { size: 2, wait: '1h' },
      async runBatch(items, job) {
        job.log('both');
        job.progress(50, 'half');
        await end.opened;
        return items;
      },
    });
    const mill = await openMill({ jobs: bulk });
    const first = await mill.add(bulk);
    const events = mill.watch(first.id);
    await events.next();
    const second = await mill.add(bulk);
    const seen = await readOn(events, '50% half');
    expect(await mill.get(second.id)).toMatchObject({ progressDetail: 'half' });
    end.open();
    expect([...seen, ...(await readOn(events))].sort()).toEqual([
      '50% half',
      'completed',
      'log both',
      'running',
    ]);
  });
});

test('steps that share a millisecond come in the order in which they began', async () => {
  const names = range(20).flatMap((n) => [`sleep ${n}`, `event ${n}`]);
  const races = mainJob('races', async (_, job) => {
    // A wait that goes on is stored before one that has ended.
    for (const n of range(20)) await Promise.race([job.sleep(`sleep ${n}`, 0), job.waitFor(`event ${n}`)]);
  });
  const mill = await openMill({ jobs: races });
  const id = 'it';
  await mill.run(races, null, { id });
  expect((await mill.steps(id)).steps.map(({ name }) => name)).toEqual(names);

  const seen = [];
  for await (const { step } of mill.watch(id)) if (step) seen.push(step);
  expect(seen).toHaveLength(names.length);
  const timeOf = (step) => step.finishedAt ?? step.startedAt;
  for (const [index, step] of seen.entries()) {
    const next = seen[index + 1];
    if (next && timeOf(next) === timeOf(step))
      expect(names.indexOf(next.name)).toBeGreaterThan(names.indexOf(step.name));
  }
});
