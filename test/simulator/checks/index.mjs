import { audit } from '../audit.mjs';
import { checkBatches } from './batches.mjs';
import { checkBytes } from './bytes.mjs';
import { checkCalls } from './calls.mjs';
import { checkCancels } from './cancels.mjs';
import { checkEvents } from './events.mjs';
import { checkExpiry, checkKeys, checkTurns } from './flow.mjs';
import { checkHalts } from './halts.mjs';
import { checkItems } from './items.mjs';
import { checkLeases } from './leases.mjs';
import { checkLifetime } from './lifetime.mjs';
import { checkLimits } from './limits.mjs';
import { checkPlugins } from './plugins.mjs';
import { checkProgress } from './progress.mjs';
import { checkQueues } from './queues.mjs';
import { checkRuns } from './runs.mjs';
import { checkChildren, checkSends, checkSteps, checkWaking } from './steps.mjs';

/** Each listens to a world, and calls `world.fail` with the name of the rule that was broken. */
export const CHECKS = [
  checkLeases,
  checkRuns,
  checkLimits,
  checkHalts,
  checkQueues,
  checkKeys,
  checkTurns,
  checkExpiry,
  checkBatches,
  checkCancels,
  checkSteps,
  checkSends,
  checkChildren,
  checkWaking,
  checkProgress,
  checkCalls,
  checkItems,
  checkEvents,
  checkPlugins,
  checkBytes,
  checkLifetime,
  audit,
];
