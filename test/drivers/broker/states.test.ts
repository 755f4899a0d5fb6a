import { faktory } from 'threadmill/faktory';
import { mongodb } from 'threadmill/mongodb';
import { postgres } from 'threadmill/postgres';
import { redis } from 'threadmill/redis';
import { casesFor } from 'threadmill/testing';
import { afterAll, beforeAll, describe, test } from 'vitest';
import { STORES } from '../../support/stores.ts';
import { fakeFaktory } from '../faktory/server.ts';

/** The cases that depend on how a database treats a job that waits for its message. SQLite runs all. */
const TELLING = /duplicate|key|rerun|parent|follow-up|cancel|every state|delivered as/;

for (const [name, make] of Object.entries({ PostgreSQL: postgres, Redis: redis, MongoDB: mongodb })) {
  describe.runIf(STORES[name].installed(`${name} as state`))(`with ${name} as state`, () => {
    let server = {};
    beforeAll(async () => {
      server = await STORES[name].start();
    });
    afterAll(() => server.stop());

    const sample = faktory({ url: 'faktory://127.0.0.1' }).withState(redis({ url: 'redis://127.0.0.1' }));
    for (const each of casesFor(sample).filter(({ name }) => TELLING.test(name))) {
      test(each.name, async () => {
        const [broker, url] = [await fakeFaktory(), await server.fresh()];
        await each.run(() => faktory({ url: broker.url }).withState(make({ url })));
      });
    }
  });
}
