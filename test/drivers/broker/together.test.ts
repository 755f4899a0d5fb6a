import { expect, onTestFinished, test, vi } from 'vitest';
import { mainJob, openMill } from '../../support/mill.ts';
import { startMoto } from '../../support/moto.ts';
import { findProgram } from '../../support/programs.ts';
import { fakeFaktory } from '../faktory/server.ts';
import { stateIn } from './state.ts';

const files = stateIn();

test.runIf(findProgram('moto_server', 'Several connections'))(
  'one mill works several kinds of connection at once',
  async () => {
    const moto = await startMoto();
    onTestFinished(() => moto.stop());
    const connections = {
      sqs: moto.fresh(),
      faktory: (await fakeFaktory()).url,
      file: files.fresh(),
      near: 'memory',
    };
    const names = Object.keys(connections);
    const routes = [];
    const relay = mainJob('relay', async ({ visited, next: [connection, ...next] }, job) => {
      if (connection) await job.add('relay', { visited: [...visited, connection], next }, { connection });
      else routes.push(visited.join(' '));
    });
    const mill = await openMill({ connections, connection: 'sqs', jobs: [relay] });
    for (const next of [names, names.toReversed()]) await mill.add(relay, { visited: [], next });
    await vi.waitFor(
      () => expect(routes.sort()).toEqual(['near file faktory sqs', 'sqs faktory file near']),
      30_000,
    );

    // The brokers' lack of records takes nothing from the jobs on the other connections.
    const handle = await mill.add(
      relay,
      { visited: [], next: [] },
      { connection: 'file', key: 'k', delay: '1h' },
    );
    expect(await mill.get(handle.id)).toMatchObject({ state: 'delayed' });
    expect(await mill.cancel(handle.id)).toBe(true);
    await expect(mill.add(relay, {}, { key: 'k' })).rejects.toMatchObject({ code: 'UNSUPPORTED' });
    await mill.close();
    expect(mill.errors).toEqual([]);
  },
);

test('a call that covers every connection says which one lacks state', async () => {
  const { url } = await fakeFaktory();
  const mill = await openMill({ connections: { near: 'memory', far: url }, connection: 'near' });
  for (const call of ['stats', 'metrics', 'idle', 'pause', 'resume']) {
    await expect(mill[call](), call).rejects.toMatchObject({
      code: 'UNSUPPORTED',
      message: expect.stringMatching(`Faktory at ${new URL(url).host} keeps no .* state:`),
    });
  }
});
