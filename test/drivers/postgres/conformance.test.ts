import { postgres } from 'threadmill/postgres';
import { casesFor } from 'threadmill/testing';
import { describe, test } from 'vitest';
import { serverFor } from './server.js';

const server = await serverFor('PostgreSQL conformance');

describe.skipIf(!server)('PostgreSQL', () => {
  for (const { name, run } of casesFor(postgres({ url: 'postgres://' }))) {
    test(name, () => run((schema) => postgres({ url: server.url, schema })));
  }
});
