import { describeError } from '../trace.mjs';

/** How a job can end, as the one who waits for it hears. */
const ENDINGS = ['JOB_TIMEOUT', 'JOB_CANCELLED', 'JOB_EXPIRED', 'WORKER_CRASHED', 'PERMANENT', 'RETRY_AFTER'];

const WAITING = new Set(['run', 'map', 'stream', 'result']);

/** The calls of a mill resolve to the truth, and reject only for a reason that they may give. */
export function checkCalls(world) {
  const { ledger, setup } = world;
  const taken = new Set();

  world.on('answer', (call) => {
    const { member, method, error } = call;
    if (error && !mayReject(call))
      world.fail(
        'rejection',
        `${member.name}'s ${method} rejected with ${error.code}: ${describeError(error)}`,
      );
    if (call.ok) verdicts[method]?.(call);
  });

  function mayReject({ member, method, error: { code, message, name }, calledAt, requests = [], job }) {
    const isTroubled = member.process.trouble(calledAt - setup.lease, world.time, 'link') > 0;
    if (code === 'JOB_FINISHED') return job.final !== undefined || job.revivals > 0;
    if (code === 'MILL_CLOSED') return member.state !== 'open';
    // A reading has a deadline, which a process that stands still for seconds may sleep through.
    if (
      code === 'STORE_FAILED' &&
      method === 'stats' &&
      member.process.trouble(calledAt, world.time, 'stall') > 3000
    )
      return true;
    if (code === 'STORE_FAILED' || code === 'ADD_UNCERTAIN') return isTroubled;
    if (code === 'UNSUPPORTED') return Object.values(setup.connections).includes('sync');
    if (code === 'QUEUE_FULL') return Object.values(setup.queues).some(({ maxSize }) => maxSize);
    if (code === 'RESULT_GONE') return setup.keep !== undefined || ledger.requests.length > 1000;
    if (requests.some(({ withdrawn }) => withdrawn) && (code === 'JOB_CANCELLED' || name === 'AbortError'))
      return true;
    return WAITING.has(method) && (ENDINGS.includes(code) || message === 'As planned');
  }

  function checkResult({ member, method }, request, result) {
    if (result?.tag === request.tag && request.runs.some(({ outcome }) => outcome === 'returned')) return;
    world.fail('result', `${member.name}'s ${method} of #${request.tag} gave the result of #${result?.tag}.`);
  }

  const verdicts = {
    run: (call) => checkResult(call, call.requests[0], call.value),

    map(call) {
      for (const [index, result] of call.value.entries()) checkResult(call, call.requests[index], result);
    },

    result({ member, job, value }) {
      if (job.runs.some(({ request, outcome }) => request.tag === value?.tag && outcome === 'returned'))
        return;
      world.fail('result', `${member.name} got a result for ${job.name} that no run of it gave.`);
    },

    take({ member, value }) {
      for (const item of value) {
        if (taken.has(item)) world.fail('buffer', `${member.name} took ${item}, which was taken before.`);
        taken.add(item);
      }
    },

    idle({ member, queue, calledAt }) {
      if (member.state !== 'open') return;
      const isDue = (request) =>
        request.acceptedAt < calledAt &&
        request.job.request === request &&
        ![request, ...(request.follows ?? [])].some(({ program }) => program) &&
        !(request.options.delay || request.options.debounce || request.orderKey || request.job.updated) &&
        request.queue === (queue ?? request.queue) &&
        (request.scope.store || request.member === member);
      world.afterEvents(() => {
        const left = ledger.requests.find(
          (each) => isDue(each) && !each.job.final && each.job.revivals === 0,
        );
        if (left) world.fail('idle', `${member.name}'s idle resolved while ${left.job.name} is unfinished.`);
      });
    },

    close({ member, timeout, calledAt }) {
      const { process } = member;
      const allowed = timeout + 3000 + 12 * setup.roundTrip + process.trouble(calledAt, world.time, 'stall');
      if (world.time - calledAt > allowed + (process.trouble(calledAt) > 0 ? 5000 : 0)) {
        world.fail(
          'slow-close',
          `${member.name} took ${Math.round(world.time - calledAt)} ms to close, given ${timeout}.`,
        );
      }
    },
  };
}
