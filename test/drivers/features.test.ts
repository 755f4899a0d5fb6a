import { readFileSync } from 'node:fs';
import { faktory } from 'threadmill/faktory';
import { mongodb } from 'threadmill/mongodb';
import { postgres } from 'threadmill/postgres';
import { redis } from 'threadmill/redis';
import { sqlite } from 'threadmill/sqlite';
import { sqs } from 'threadmill/sqs';
import { memory } from 'threadmill/testing';
import { expect, test } from 'vitest';
import { openMill } from '../support/mill.ts';

// None of them is opened.
const database = () => sqlite('unused.db');
const brokers = {
  SQS: () => sqs({ prefix: 'unused' }),
  Faktory: () => faktory({ url: 'faktory://127.0.0.1' }),
};
const DRIVERS = {
  memory: memory(),
  SQLite: database(),
  PostgreSQL: postgres({ url: 'postgres://127.0.0.1/unused' }),
  Redis: redis({ url: 'redis://127.0.0.1' }),
  MongoDB: mongodb({ url: 'mongodb://127.0.0.1/unused' }),
  SQS: brokers.SQS(),
  'SQS with `state`': brokers.SQS().withState(database()),
  Faktory: brokers.Faktory(),
  'Faktory with `state`': brokers.Faktory().withState(database()),
};

test('the table in the docs says what the drivers declare', () => {
  const page = readFileSync(new URL('../../docs/drivers.md', import.meta.url), 'utf8');
  const [table] = /^\| Driver \|.*(?:\n\|.*)+/m.exec(page);
  const [[, ...columns], , ...rows] = table.split('\n').map((line) =>
    line
      .split('|')
      .slice(1, -1)
      .map((cell) => cell.trim()),
  );
  const features = ['records', 'cells', 'deadLetters', 'priority', 'renewal', 'fencing'];
  expect(columns).toEqual([
    ...['durable', ...features, 'transactions'].map((name) => `\`${name}\``),
    'Largest data',
  ]);
  const declared = Object.entries(DRIVERS).map(([name, { traits }]) => {
    const has = [
      traits.durable,
      ...features.map((each) => !traits.lacks?.includes(each)),
      traits.transactions,
    ];
    const { maxBytes } = traits;
    const size = maxBytes < 2 ** 20 ? `${maxBytes / 2 ** 10} KiB` : `${maxBytes / 2 ** 20} MiB`;
    return [name, ...has.map((yes) => (yes ? 'yes' : 'no')), size];
  });
  expect(rows).toEqual(declared);
});

test.each([
  ['no broker', { state: database() }, 'there is none'],
  [
    'two brokers',
    { state: database(), connections: { a: brokers.SQS(), b: brokers.Faktory() } },
    'serves one broker',
  ],
  [
    'a connection',
    { state: 'sqlite:a', connections: { a: 'sqlite:a', b: brokers.SQS() } },
    'is also a connection',
  ],
  ['memory', { state: 'memory', connection: brokers.SQS() }, 'must be SQLite, PostgreSQL'],
  ['a broker', { state: brokers.Faktory(), connection: brokers.SQS() }, 'must be SQLite, PostgreSQL'],
])('state with %s is refused', async (_, options, message) => {
  await expect(openMill(options)).rejects.toThrow(message);
});
