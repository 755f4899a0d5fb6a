import { faktory } from 'threadmill/faktory';
import { mongodb } from 'threadmill/mongodb';
import { postgres } from 'threadmill/postgres';
import { redis } from 'threadmill/redis';
import { sqlite } from 'threadmill/sqlite';
import { casesFor, newJob, settlement } from 'threadmill/testing';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { STORES } from '../../support/stores.ts';
import { fakeFaktory } from '../faktory/server.ts';
import { everything, idsOf, suspension, writeOf } from '../sqlite/driver.ts';

/** The cases that depend on how a database treats a job that waits for its message. SQLite runs all. */
const TELLING = /duplicate|key|rerun|parent|follow-up|cancel|every state|delivered as/;

for (const [name, make] of Object.entries({
  SQLite: ({ url }) => sqlite({ path: url.slice('sqlite:'.length) }),
  PostgreSQL: postgres,
  Redis: redis,
  MongoDB: mongodb,
})) {
  describe.runIf(STORES[name].installed(`${name} as state`))(`with ${name} as state`, () => {
    let server = {};
    beforeAll(async () => {
      server = await STORES[name].start();
    });
    afterAll(() => server.stop());

    test('a plain job with the id of one that is behind its order key does not release that one', async () => {
      const [broker, url] = [await fakeFaktory(), await server.fresh()];
      const driver = faktory({ url: broker.url }).withState(make({ url }));
      await driver.open();
      onTestFinished(() => driver.close());
      await driver.add([newJob('a', { ordered: 'k' }), newJob('b', { ordered: 'k' })], {});
      expect(await driver.add([newJob('b')], {})).toEqual([{ index: 0, id: 'b' }]);
      expect(await driver.records.get(['b'])).toMatchObject([{ state: 'blocked' }]);
    });

    test('a job keeps an event that comes before its message, and is woken by children that travel', async () => {
      const [broker, url] = [await fakeFaktory(), await server.fresh()];
      const driver = faktory({ url: broker.url }).withState(make({ url }));
      await driver.open();
      onTestFinished(() => driver.close());
      const { journals, records } = driver;
      const read = async () =>
        (await journals.read([{ id: 'parent', afterEntry: 0, afterEvent: 0 }], 1000))[0];
      const claimOne = async () => (await driver.claim({ ...everything, count: 1 }))[0];
      const parentState = async () => {
        await driver.poll();
        return (await records.get(['parent']))[0].state;
      };

      await driver.add([newJob('parent')], {});
      expect(await journals.post([{ id: 'parent', key: 'key', text: 'early' }], 1)).toEqual(['posted']);
      const parent = await claimOne();
      await journals.write([writeOf(parent, 1)]);
      await driver.poll();
      const { events, ended } = await read();
      expect(events).toEqual([{ number: 1, text: 'early' }]);

      // A replay adds the children again, and each time a ticket is stored.
      const addChildren = () =>
        driver.add(
          ['a', 'b'].map((id) => newJob(id, { parent: 'parent' })),
          {},
        );
      await addChildren();
      await driver.settle([suspension(parent, { children: ended + 2 })], []);
      await driver.settle([settlement(await claimOne(), 'completed')], []);
      expect(await addChildren()).toHaveLength(2);
      expect(idsOf((await records.list({ parent: 'parent', limit: 10 })).jobs)).toEqual(['b', 'a']);
      expect(await parentState()).toBe('delayed');

      await records.cancel(['a', 'b']);
      expect(await parentState()).toBe('waiting');
      expect((await driver.poll()).ready).toEqual([{ queue: 'main', priority: 0 }]);
      expect(await claimOne()).toMatchObject({ id: 'parent' });
    });

    if (name === 'SQLite') return;
    const sample = faktory({ url: 'faktory://127.0.0.1' }).withState(redis({ url: 'redis://127.0.0.1' }));
    for (const each of casesFor(sample).filter(({ name }) => TELLING.test(name))) {
      test(each.name, async () => {
        const [broker, url] = [await fakeFaktory(), await server.fresh()];
        await each.run(() => faktory({ url: broker.url }).withState(make({ url })));
      });
    }
  });
}
