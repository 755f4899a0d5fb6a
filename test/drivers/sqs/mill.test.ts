import { afterAll, beforeAll, describe } from 'vitest';
import { startMoto } from '../../support/moto.ts';
import { findProgram } from '../../support/programs.ts';
import { describeMillOnBroker } from '../broker/behaviour.ts';

describe.runIf(findProgram('moto_server', 'The mill on SQS'))('on moto', () => {
  let moto = {};
  beforeAll(async () => {
    moto = await startMoto();
  });
  afterAll(() => moto.stop());

  describeMillOnBroker(() => moto.fresh());
});
