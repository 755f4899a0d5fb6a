import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { gate, mainJob } from '../support/mill.ts';
import { startRelay } from '../support/relay.ts';
import { eventually } from './worker.ts';

const POISON = fileURLToPath(new URL('fixtures/poison.mjs', import.meta.url));

/** Processes that die or stand still. Kills at random moments are in test/chaos. */
export function crashes(store) {
  test("a killed worker's job runs again, and has spent no attempt", async () => {
    const worker = store.worker({ lease: 500 });
    const mill = await store.producer();
    const handle = await mill.add('hold', null, { attempts: 1 });
    await worker.hears('holding');
    worker.signal('SIGKILL');
    await store.mill({ jobs: mainJob('hold', (_, job) => job.attempt) });
    expect(await handle.result()).toBe(1);
  });

  test('a worker that was suspended past its lease stops its job, whose outcome counts for nothing', async () => {
    const worker = store.worker({ lease: 1000 });
    const [rescued, finish] = [gate(), gate()];
    const mill = await store.producer();
    const handle = await mill.add('hold');
    await worker.hears('holding');
    await suspend(worker, mill);
    const jobs = mainJob('hold', () => {
      rescued.open();
      return finish.opened;
    });
    await store.mill({ jobs });
    await rescued.opened;
    worker.signal('SIGCONT');
    await worker.hears('stopped');
    await worker.ask('close');
    finish.open('rescued');
    expect(await handle.result()).toBe('rescued');
    expect(worker.heard('completed')).toEqual([]);
  });

  test('a job that keeps a thread busy for three leases runs once', async () => {
    const [mill] = await Promise.all([
      store.producer(),
      ...[1, 2].map(() => store.worker({ lease: 2000 }).hears('ready')),
    ]);
    await mill.run('spin', 6000);
    expect(await mill.store.get('spins')).toBe(1);
  });

  test('long jobs whose worker is killed again and again still run side by side', async () => {
    const mill = await store.producer();
    const handles = await mill.addMany('endless', Array(20).fill(0), { attempts: 1 });
    // The server never hears that the first worker's sockets have closed.
    const relay = store.name === 'SQLite' ? undefined : await startRelay(store.url);
    for (let kills = 0; kills < 3; kills++) {
      const connection = (kills === 0 && relay?.url) || store.url;
      const worker = store.worker({ connection, lease: 200, jobs: POISON });
      await worker.hears('started', 20);
      await eventually(async () => expect(await mill.stats()).toMatchObject({ running: 20 }));
      relay?.silenceOpen();
      worker.signal('SIGKILL');
    }
    const together = gate();
    let started = 0;
    const jobs = mainJob('endless', () => (++started < 20 ? together.opened : together.open()));
    await store.mill({ jobs, lease: 200 });
    await mill.idle();
    for (const { id } of handles) {
      const { attempts } = await mill.get(id);
      expect(attempts.map(({ error }) => error?.code)).toEqual([
        ...Array(3).fill('WORKER_CRASHED'),
        undefined,
      ]);
    }
  });

  test('a job that kills its process every time becomes a dead letter, and its neighbours complete', async () => {
    const mill = await store.producer();
    const neighbours = Array(2).fill({ takes: 50 });
    await mill.addMany('nap', neighbours, { attempts: 1 });
    const poison = await mill.add('poison');
    await mill.addMany('nap', neighbours, { attempts: 1 });
    const idle = mill.idle();
    let deaths = 0;
    while (await Promise.race([store.worker({ lease: 100, jobs: POISON }).exited, idle])) deaths++;
    expect(deaths).toBeLessThanOrEqual(10);
    expect(await mill.get(poison.id)).toMatchObject({ state: 'dead', error: { code: 'WORKER_CRASHED' } });
    // From the records, since MongoDB's count of completed jobs takes a while to catch up after a kill.
    const { jobs } = await mill.list();
    expect(jobs.map(({ state }) => state).sort()).toEqual([...Array(4).fill('completed'), 'dead']);
  });
}

/** Stops a worker between two writes: on SQLite, one that is stopped in a write holds up all others. */
async function suspend(worker, mill) {
  for (;;) {
    worker.signal('SIGSTOP');
    await sleep(20);
    const written = mill.store.set('probe', 1).then(() => true);
    if (await Promise.race([written, sleep(1000)])) return;
    worker.signal('SIGCONT');
    await written;
  }
}
