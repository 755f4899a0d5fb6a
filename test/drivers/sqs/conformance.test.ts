import { sqs } from 'threadmill/sqs';
import { afterAll, beforeAll, describe, test } from 'vitest';
import { startMoto } from '../../support/moto.ts';
import { findProgram } from '../../support/programs.ts';
import { quickCasesFor, stateIn } from '../broker/state.ts';

const state = stateIn();

describe.runIf(findProgram('moto_server', 'SQS conformance'))('on moto', () => {
  let moto = {};
  beforeAll(async () => {
    moto = await startMoto();
  });
  afterAll(() => moto.stop());

  describe.concurrent.each([
    ['alone', (prefix) => sqs({ ...moto.options, prefix })],
    ['with state', (prefix) => sqs({ ...moto.options, prefix }).withState(state.driver(prefix))],
  ])('%s', (_, make) => {
    for (const { name, run } of quickCasesFor(make('sample'))) test(name, () => run(make));
  });
});
