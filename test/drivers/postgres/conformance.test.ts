import { postgres } from 'threadmill/postgres';
import { casesFor } from 'threadmill/testing';
import { afterAll, beforeAll, describe, test } from 'vitest';
import { findPostgres, startPostgres } from '../../support/postgres.js';

describe.skipIf(!findPostgres('PostgreSQL conformance'))('PostgreSQL', () => {
  let server;
  beforeAll(async () => {
    server = await startPostgres({ fsync: 'off' });
  });
  afterAll(() => server?.stop());

  for (const { name, run } of casesFor(postgres({ url: 'postgres://' }))) {
    test(name, () => run((schema) => postgres({ url: server.url, schema })));
  }
});
