import { MongoClient } from 'mongodb';
import { mongodb } from 'threadmill/mongodb';
import { casesFor } from 'threadmill/testing';
import { afterAll, beforeAll, describe, test } from 'vitest';
import { startMongodb } from '../../support/mongodb.ts';
import { findProgram } from '../../support/programs.ts';
import { AWKWARD, STRICT } from './clients.ts';

const installed = findProgram('mongod', 'MongoDB conformance');

describe.runIf(installed).each([
  { on: 'a standalone server', replicaSet: false, own: false },
  {
    on: "a replica set, through the user's strict client with awkward defaults",
    replicaSet: true,
    own: true,
  },
])('on $on', ({ replicaSet, own }) => {
  let server: Awaited<ReturnType<typeof startMongodb>>;
  let client: MongoClient;
  let awkward: MongoClient;
  beforeAll(async () => {
    server = await startMongodb({ replicaSet });
    client = new MongoClient(server.url);
    awkward = new MongoClient(server.url, { ...AWKWARD, serverApi: STRICT });
  });
  afterAll(async () => {
    await Promise.all([client.close(), awkward.close()]);
    await server.stop();
  });

  // Emptying the collections takes far less time than building new ones with their indexes.
  async function emptyStore() {
    const names = ['jobs', 'intake', 'tallies', 'parks', 'cells', 'meta', 'journals', 'leftovers'];
    await Promise.all(names.map((name) => client.db().collection(`threadmill.${name}`).deleteMany()));
  }

  for (const { name, run } of casesFor(mongodb({ url: 'mongodb://127.0.0.1' }))) {
    test(name, () =>
      emptyStore().then(() => run(() => mongodb(own ? { client: awkward } : { url: server.url }))),
    );
  }
});
