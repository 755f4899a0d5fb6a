import { InvalidOptionError, UnsupportedError } from '../../shared/errors.js';
import type { Driver, Feature, Flow, Traits } from './driver.js';
import type { Journals } from './journal.js';

const STATE = `Give createMill a database beside it, such as state: 'postgres://...'.`;

const LACK: Record<Feature, string> = {
  records: `keeps no records of jobs. ${STATE}`,
  cells: `keeps no shared values. ${STATE}`,
  deadLetters: `does not show its dead jobs to clients. ${STATE}`,
  renewal: `cannot renew a lease. ${STATE}`,
  fencing: `cannot tell whose lease holds. ${STATE}`,
  priority: 'has no priorities, with or without "state". Give urgent jobs a queue of their own.',
};

export const has = ({ lacks }: Traits, feature: Feature): boolean => !lacks?.includes(feature);

/** `what` begins the message: the call or option that needs the feature. */
export const lackOf = ({ label }: Traits, feature: Feature, what: string): Error =>
  new UnsupportedError(`${what} is not possible: ${label} ${LACK[feature]}`);

export function demand(traits: Traits, feature: Feature, what: string): void {
  if (!has(traits, feature)) throw lackOf(traits, feature, what);
}

/** `what` begins the message. */
export function demandFlow({ flow, traits }: Driver, what: string): Flow {
  demand(traits, 'records', what);
  if (flow) return flow;
  throw new UnsupportedError(`${what} is not possible: the driver of ${traits.label} has no "flow".`);
}

/** `what` begins the message. */
export function demandJournals({ journals, traits }: Driver, what: string): Journals {
  demand(traits, 'records', what);
  if (journals) return journals;
  throw new UnsupportedError(`${what} is not possible: the driver of ${traits.label} has no "journals".`);
}

export function checkQueue({ queueNames, label }: Traits, queue: string): void {
  if (queueNames?.test(queue) !== false) return;
  throw new InvalidOptionError(`Queue "${queue}" cannot be on ${label}, where names match ${queueNames}.`);
}
