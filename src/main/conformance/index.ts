import type { Driver } from '../drivers/driver.js';
import { adding } from './adding.js';
import { applies, type ConformanceCase } from './case.js';
import { cells } from './cells.js';
import { claiming } from './claiming.js';
import { comparison } from './comparison.js';
import { delivery } from './delivery.js';
import { expiry } from './expiry.js';
import { journals } from './journals.js';
import { journalEvents } from './journals-events.js';
import { journalReruns } from './journals-reruns.js';
import { journalSharing } from './journals-sharing.js';
import { journalWaking } from './journals-waking.js';
import { keys } from './keys.js';
import { lines } from './lines.js';
import { order } from './order.js';
import { records } from './records.js';
import { repeating } from './repeating.js';
import { settling } from './settling.js';
import { sharing } from './sharing.js';
import { tenants } from './tenants.js';
import { trimming } from './trimming.js';
import { updating } from './updating.js';

/** Every promise of the driver seam, as cases that any test runner can run. */
export const conformance: readonly ConformanceCase[] = [
  ...delivery,
  ...adding,
  ...keys,
  ...repeating,
  ...claiming,
  ...settling,
  ...records,
  ...lines,
  ...trimming,
  ...order,
  ...tenants,
  ...expiry,
  ...updating,
  ...journals,
  ...journalEvents,
  ...journalWaking,
  ...journalReruns,
  ...journalSharing,
  ...cells,
  ...sharing,
  ...comparison,
];

/**
 * The cases that apply to a driver, which need not be open.
 *
 *     for (const { name, run } of casesFor(makeDriver('sample'))) test(name, () => run(makeDriver));
 */
export const casesFor = (driver: Driver): ConformanceCase[] =>
  conformance.filter((each) => applies(each, driver));
