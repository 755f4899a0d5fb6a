// When a process is not held to a promise.
import { LONGEST_LATENCY } from '../machine/messages.mjs';

/**
 * Whether its trouble could have cost it a lease that it held at some time since `since`.
 * A quarter of a lease leaves a mill time to renew late, and to try again.
 */
export function couldLoseLease({ world, process }, since) {
  const { lease } = world.setup;
  return process.trouble(since - lease, world.time) >= lease / 4;
}

/** Whether all has been well with it since then, and for as long before as a call can take. */
export const isUntroubled = ({ world, process }, since) => process.trouble(since - world.setup.lease) === 0;

/** The longest that news takes to reach a process that is well: about a second, and the calls on the way. */
export const newsTime = ({ setup }) => 1500 + 6 * setup.roundTrip;

/** The longest that a process which is well keeps a permit that it has not used. */
export const recallTime = ({ setup }) => 750 + 8 * setup.roundTrip;

/**
 * A child process may begin a job that was on its way there, through the relay to the lane, at this time. A job that
 * resumes may have been asking for its steps.
 */
export const wasOnItsWay = ({ thread, startedAt, resumedAt = Infinity }, time) =>
  resumedAt <= time || (thread.isChild && Math.min(startedAt, resumedAt) <= time + 2 * LONGEST_LATENCY);

/**
 * It shared a thread that another job got ended, perhaps after its last statement: before its promise's callbacks,
 * or while a call of its steps was in flight.
 */
export const wasBystander = ({ request, outcome, crashed, thread, endedInEvent, awaitsSteps }) =>
  request.definition.perThread &&
  !crashed &&
  (outcome === 'died' || thread.endedInEvent === endedInEvent || (awaitsSteps && !thread.alive));
