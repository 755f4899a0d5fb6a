import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { driverAt, intercept } from '../support/drivers.mjs';
import { allowErrors } from '../support/errors.ts';
import { failureOf, gate, mainJob, openMill } from '../support/mill.ts';
import { reaches, suspendedAt } from './support.ts';

/** A job `tree` with a line of descendants, of which the last waits for good. */
const tree = mainJob('tree', (depth, job) =>
  depth > 0 ? job.run('down', 'tree', depth - 1) : job.waitFor('never'),
);

async function onlyChildOf(mill, id) {
  await suspendedAt(mill, id, 'down');
  return (await mill.list({ parent: id })).jobs[0].id;
}

/** What holds when a process goes away between two calls to a store. */
export function cutShort(server) {
  test.each([1, 2])(
    'a worker completes a cancellation that got only %i of three generations',
    async (reached) => {
      allowErrors(/The process is gone/);
      const url = await server.fresh();
      const first = await openMill({ connection: url, jobs: tree });
      const family = [(await first.add(tree, 2)).id];
      while (family.length < 3) family.push(await onlyChildOf(first, family.at(-1)));
      await suspendedAt(first, family[2], 'never');
      await first.close();

      const connection = await driverAt(url);
      const gone = gate();
      let calls = 0;
      intercept(connection.records, {
        async cancel(cancel, ...args) {
          const cancelled = await cancel(...args);
          if (++calls < reached) return cancelled;
          gone.open();
          throw new Error('The process is gone');
        },
      });
      const web = await openMill({ connection, work: false });
      await Promise.allSettled([web.cancel(family[0]), gone.opened]);
      expect((await web.get(family[reached])).state).toBe('delayed');

      await openMill({ connection: url, jobs: tree, lease: '1s' });
      for (const id of family) await reaches(web, id, 'cancelled');
      await expect
        .poll(async () => (await connection.cells.read({ prefix: 'cancelling:' })).values.size)
        .toBe(0);
    },
  );

  test.each(['close', 'remove'])(
    'a child that comes while its parent is being cancelled is cancelled too, though %s follows at once',
    async (next) => {
      const url = await server.fresh();
      const connection = await driverAt(url);
      const [cancelling, suspended, answered] = [gate(), gate(), gate()];
      let [isCancelled, reads] = [false, 0];
      intercept(connection.records, {
        async cancel(cancel, ...args) {
          cancelling.open();
          await suspended.opened;
          isCancelled = true;
          return cancel(...args);
        },
      });
      // The caller has its answer without another read.
      intercept(connection.journals, {
        async read(read, ...args) {
          if (isCancelled && ++reads === 1) await answered.opened;
          return read(...args);
        },
      });
      const web = await openMill({ connection, work: false });
      const { id } = await web.add('tree', 1);
      const cancelled = web.cancel(id);
      await cancelling.opened;

      const worker = await openMill({ connection: url, jobs: tree });
      const child = await onlyChildOf(worker, id);
      await suspendedAt(worker, child, 'never');
      await worker.close();
      suspended.open();
      expect(await cancelled).toBe(true);
      const followed = next === 'remove' ? web.remove(id) : web.close();
      // Long enough for a call that does not wait for the read to get ahead of it.
      await Promise.race([followed, sleep(100)]);
      answered.open();
      await followed;
      const onlooker = await openMill({ connection: url, work: false });
      expect((await onlooker.get(child)).state).toBe('cancelled');
    },
  );

  test('a child that is added after its parent was cancelled is never suspended', async () => {
    const url = await server.fresh();
    const connection = await driverAt(url);
    const web = await openMill({ connection: url, work: false });
    const [added, states] = [gate(), []];
    intercept(connection, {
      async add(add, jobs, context) {
        await web.cancel(jobs[0].parent);
        const duplicates = await add(jobs, context);
        added.open(jobs[0].id);
        return duplicates;
      },
      settle(settle, settlements, parks) {
        states.push(...settlements.map(({ state }) => state));
        return settle(settlements, parks);
      },
    });
    // The looks at the parent that a worker takes beside its work come too late for one that is killed.
    intercept(connection.records, {
      cancel: (cancel, ...args) => sleep(300).then(() => cancel(...args)),
    });
    await openMill({ connection, jobs: tree });
    await web.add('tree', 1);
    expect(await failureOf(web.result(await added.opened))).toMatchObject({ code: 'JOB_CANCELLED' });
    expect(states).not.toContain('delayed');
  });
}
