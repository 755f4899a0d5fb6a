import { setTimeout as sleep } from 'node:timers/promises';
import { MongoClient } from 'mongodb';
import { freePort, runServer } from './server-process.ts';

/** Starts a throw-away MongoDB: standalone, or a replica set of one member. `url` names a database. */
export async function startMongodb({ replicaSet = false } = {}) {
  const port = await freePort();
  const host = `127.0.0.1:${port}`;
  const server = await runServer({
    program: 'mongod',
    args: [
      ...['--dbpath=.', '--bind_ip=127.0.0.1', `--port=${port}`, '--nounixsocket', '--quiet'],
      ...['--wiredTigerCacheSizeGB=0.5', '--setParameter=diagnosticDataCollectionEnabled=false'],
      '--setParameter=enableTestCommands=1',
      ...(replicaSet ? ['--replSet=test'] : []),
    ],
    ready: 'Waiting for connections',
  });
  if (replicaSet) {
    const client = new MongoClient(`mongodb://${host}`, { directConnection: true });
    const admin = client.db('admin');
    await admin.command({ replSetInitiate: { _id: 'test', members: [{ _id: 0, host }] } });
    while (!(await admin.command({ hello: 1 })).isWritablePrimary) await sleep(50);
    await client.close();
  }
  return { ...server, url: `mongodb://${host}/test`, port };
}
