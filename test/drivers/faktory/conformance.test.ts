import { faktory } from 'threadmill/faktory';
import { casesFor } from 'threadmill/testing';
import { describe, test } from 'vitest';
import { stateIn } from '../broker/state.ts';
import { freshFaktory } from './server.ts';

const state = stateIn();

describe.each([
  ['alone', (url) => faktory({ url })],
  ['with state', (url, store) => faktory({ url }).withState(state.driver(store))],
])('%s', (_, make) => {
  for (const { name, run } of casesFor(make('faktory://127.0.0.1', 'sample'))) {
    test(name, async () => {
      const url = await freshFaktory();
      await run((store) => make(url, store));
    });
  }
});
