import { describeError } from '../trace.mjs';
import { couldLoseLease } from './excuses.mjs';

const KEPT_IN_MEMORY = 1000;

const LAST = new Set(['completed', 'dead', 'cancelled', 'failed']);

/** The last event of a job, and its `failed` hook, come at most once and tell the truth. Errors have a cause. */
export function checkEvents(world) {
  const { ledger } = world;
  const counts = new Map();

  world.on('event', (member, event, subject) => {
    if (event === 'error') return checkError(member, subject);
    const job = ledger.jobs.get(subject.id);
    if (!job || !LAST.has(event)) return;
    // Both the process that cancels a job and the one that runs it say so.
    const key = `${job.name} ${event} ${event === 'cancelled' ? member.name : ''}`;
    counts.set(key, (counts.get(key) ?? 0) + 1);
    // In memory, the id of a job whose record has been trimmed is free for the next.
    if (!job.request.scope.store && job.request.options.id && ledger.jobs.size > KEPT_IN_MEMORY) return;
    // A call that failed cannot tell its own work from that of a cancellation a moment before it.
    const isUnsure = event === 'cancelled' && member.process.trouble(job.finalAt, world.time, 'link') > 0;
    if (!isUnsure && counts.get(key) > 1 + (event === 'dead' || event === 'failed' ? job.revivals : 0)) {
      world.fail('event-twice', `${member.name} announced ${event} for ${job.name} once more.`);
    }
    if (
      job.final !== (event === 'failed' ? 'dead' : event) &&
      job.revivals === 0 &&
      job.request.scope.store
    ) {
      world.fail(
        'false-event',
        `${member.name} announced ${event} for ${job.name}, which is ${job.final ?? 'unfinished'}.`,
      );
    }
  });

  function checkError(member, error) {
    const isOfStore =
      ['STORE_FAILED', 'ADD_UNCERTAIN', 'MILL_CLOSED'].includes(error.code) &&
      member.process.trouble(0, world.time, 'link') > 0;
    const isSlowToStop =
      member.process.trouble(0, world.time, 'stall') > 0 ||
      // A job with steps has not ended until their calls have.
      (world.setup.stepping && member.process.trouble(0, world.time, 'link') > 0) ||
      [...ledger.running].some((run) => run.member === member);
    const isIgnored = isSlowToStop && error.message.includes('was told to stop');
    const isOfLease = error.message.includes('lost its lease') && couldLoseLease(member, 0);
    if (!isOfStore && !isIgnored && !isOfLease)
      world.fail('error', `${member.name} reported ${error.code}: ${describeError(error)}`);
  }

  world.on('logged', (member, level, line) => {
    if (level === 'error' && member.process.trouble(0) === 0)
      world.fail('error', `${member.name} logged: ${line}`);
  });

  world.on('processEnded', ({ member, ending, troubles }) => {
    if (ending !== 'exited' || troubles.length > 0) return;
    for (const { name, claims, request } of ledger.jobs.values()) {
      const last = claims.at(-1);
      if (
        request &&
        last?.member === member &&
        last.ending === 'completed' &&
        !counts.has(`${name} completed `)
      ) {
        world.fail('event-missing', `${member.name} completed ${name}, and never said so.`);
      }
    }
  });
}
