/** A queue keeps to its `concurrency`, starts nothing while it is paused, and starts jobs of one kind in order. */
export function checkQueues(world) {
  const { ledger, setup } = world;
  /** By name, queue and limit key: the requests that have not begun, and how many of all requests were sorted. */
  const lines = new Map();
  let sorted = 0;

  world.on('call', ({ method, job }) => {
    if (method === 'cancel') job.cancelAsked = true;
  });

  world.on('begin', (run) => {
    const { member, job } = run;
    const { queue, scope, definition } = job.request;
    if (scope.inline) return;
    const { concurrency = Infinity } = setup.queues[queue] ?? {};
    const isBeside = (each) =>
      !each.leader &&
      each.member === member &&
      each.job.request.queue === queue &&
      each.request.scope.name === scope.name;
    if (
      !run.leader &&
      ledger.running.size >= concurrency &&
      [...ledger.running].filter(isBeside).length >= concurrency
    ) {
      world.fail(
        'queue-concurrency',
        `${member.name} began ${job.name} in ${queue}, which runs ${concurrency} already.`,
      );
    }
    // A job that was waiting for its `setup` had been started already, as far as its queue goes.
    if (definition.setUpTakes) return;
    checkPause(run, ledger.pauses.of(scope, queue));
    // Jobs on different threads may start out of order, and a full batch goes ahead of one that still gathers.
    if (!definition.batch && (definition.runIn === 'main' || concurrency === 1)) checkOrder(run);
  });

  function checkPause(run, standing) {
    if (ledger.pauses.forbids(run, standing))
      world.fail(
        'paused',
        `${run.member.name} began ${run.job.name} in a queue paused at ${standing.since.toFixed(1)}.`,
      );
  }

  /** By store and queue, the processes that have parked a group there. */
  const parkers = new Map();
  world.on('commit', ({ member, store, method, args }) => {
    for (const { queue } of method === 'settle' ? args[1] : []) {
      const key = `${store.name} ${queue}`;
      parkers.set(key, (parkers.get(key) ?? new Set()).add(member));
    }
  });

  /** A job that was added without its definition has no group, and a worker knows only of its own parks. */
  const isParkedElsewhere = (member, { scope, queue }) =>
    [...(parkers.get(`${scope.name} ${queue}`) ?? [])].some((parker) => parker !== member);

  function lineOf({ definition, queue, scope, data, tenant }) {
    const key = `${scope.name} ${queue} ${definition.name} ${tenant} ${definition.limits?.map(({ by }) => data[by])}`;
    return lines.get(key) ?? lines.set(key, new Set()).get(key);
  }

  function checkOrder({ member, job, request }) {
    for (; sorted < ledger.requests.length; sorted++) {
      const each = ledger.requests[sorted];
      if (isPlain(each) && !each.options.delay) lineOf(each).add(each);
    }
    if (!isPlain(request) || job.updated) return;
    const line = lineOf(request);
    for (const other of line) {
      if (other.tag >= request.tag) break;
      if (
        other.runs.length > 0 ||
        other.job?.final ||
        other.job?.cancelAsked ||
        other.job?.updated ||
        other.withdrawn
      )
        line.delete(other);
      else if (request.member.role.bare && isParkedElsewhere(member, other)) continue;
      else if (isAhead(other, request) && other.job.claims.every((claim) => isKnownTo(member, claim))) {
        world.fail(
          'order',
          `${member.name} began ${job.name} (#${request.tag}) before ${other.job.name} (#${other.tag}).`,
        );
      }
    }
  }
}

/** It makes one job of its own, which is ready as soon as it is added. */
const isPlain = ({ options, follows, atomic, scheduled, orderKey }) =>
  !options.key && !options.id && !options.expiresIn && !orderKey && !follows && !atomic && !scheduled;

const isAhead = (a, b) =>
  a.priority >= b.priority &&
  (a.acceptedAt <= b.calledAt || (a.acceptedAt < Infinity && a.batch && a.batch === b.batch));

/** A job is out of a process's hands if another holds it, its claim went astray, or its lease is lost, reaped or not. */
function isKnownTo(member, claim) {
  const { setup, time } = member.world;
  const isLost = claim.ending ? claim.ending === 'lost' : claim.renewedAt + setup.lease <= time;
  return claim.member === member && !isLost && !claim.fate;
}
