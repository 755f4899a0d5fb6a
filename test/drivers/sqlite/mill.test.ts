import { createMill, defineJob } from 'threadmill';
import { expect, test } from 'vitest';
import { temporaryFiles } from './folder.js';

const file = temporaryFiles();

test('jobs added by one mill are run by a later one, which a third can ask about', async () => {
  const connection = `sqlite:${file('jobs.db')}`;
  const data = { when: new Date(5), big: 2n ** 70n, bytes: Buffer.from('ab'), text: '\0\ud800' };
  const producer = await createMill({ connection, work: false });
  const { id } = await producer.add('echo', data);
  await producer.close();

  const worker = await createMill({
    connection,
    jobs: defineJob({ name: 'echo', runIn: 'main', run: (given) => given }),
  });
  await worker.idle();
  await worker.close();

  const reader = await createMill({ connection, work: false });
  expect(await reader.result(id)).toEqual(data);
  await reader.close();
});

test('a database in memory is refused, since it would keep nothing', async () => {
  await expect(createMill({ connection: 'sqlite::memory:' })).rejects.toThrow(/use the connection 'memory'/);
});
