import { couldLoseLease, isUntroubled, newsTime, recallTime, wasBystander } from './excuses.mjs';

/**
 * No window holds more than `max`, and no more than `concurrency` are under way.
 *
 * A process that is stalled for much of a lease may wake with permits that have lapsed, and cannot stop its jobs
 * meanwhile. One that is only cut off must start nothing on a lapsed permit, and must have told the jobs that hold
 * a place to stop. It cannot stop a throttled call, or code that does not look.
 */
export function checkLimits(world) {
  /** By account: its uses that may still count, and the calls of `limits.set` on it. */
  const accounts = new Map();
  const accountOf = (name) =>
    accounts.get(name) ?? accounts.set(name, { starts: [], holders: [], sets: [], pauses: [] }).get(name);

  world.on('call', (call) => {
    if (call.method !== 'limits.set') return;
    for (const connection of Object.keys(world.setup.connections)) {
      accountOf(world.ledger.charge(call.member.scopeOf(connection), call.limit).account).sets.push(call);
    }
  });

  world.on('use', (use) => {
    if (use.scope.inline) return;
    for (const { account: name, allowance, cost, places } of use.charges) {
      const account = accountOf(name);
      for (const pause of account.pauses) checkPause(name, pause, use);
      if (allowance.max) {
        account.starts = account.starts.filter((each) => each.use.startedAt > world.time - allowance.per);
        account.starts.push({ use, cost });
        checkWindow(name, account.starts, allowance.per, bound(account, allowance, 'max', use));
      }
      if (allowance.concurrency && places > 0) {
        account.holders = [...account.holders.filter((each) => world.ledger.uses.has(each)), use];
        checkPlaces(name, account.holders, bound(account, allowance, 'concurrency', use));
      }
    }
  });

  world.on('charged', (use, cost) => {
    const start = accountOf(use.charges[0].account).starts.find((each) => each.use === use);
    if (start) start.cost = Math.min(start.cost, cost);
  });

  world.on('deferred', (use, duration) => {
    const [first] = use.charges;
    // A queue's rate, which has no places, is not paused.
    if (first?.places > 0) accountOf(first.account).pauses.push({ use, at: world.time, duration });
  });

  world.on('claimEnded', (claim) => {
    if (claim.ending !== 'lost') return;
    const run = claim.job.runs.find((each) => each.claim === claim && !each.outcome);
    if (!run?.use.charges.some(({ allowance }) => allowance.concurrency)) return;
    // A batch keeps its place for the jobs that it still holds.
    if (run.company.some((each) => !each.claim?.ending)) return;
    if (!isBeyondHelp(run.use) && !wasStalled(run.use)) {
      world.fail(
        'concurrency-cut-off',
        `${run.member.name} has lost ${run.job.name}, which holds a place, and has not told it to stop.`,
      );
    }
  });

  /** `RetryAfter` pauses a limit, once the permits that were out already have been used or taken back. */
  function checkPause(name, { use: { member, run, startedAt }, at, duration }, use) {
    // The error of a job with steps is heard once those in flight have ended.
    const heardAt = run?.awaitsSteps ? Infinity : Math.max(at, run?.stepsEndedAt ?? 0);
    // A job that times out first ends with that error instead.
    if (heardAt - startedAt >= (run?.job.request.options.timeout ?? Infinity) - 1) return;
    if (world.time < heardAt + recallTime(world) || world.time > at + duration - 5) return;
    const wasHeard =
      member.isOpen && !run?.job.cancelAsked && !run?.job.request.withdrawn && run?.job.final !== 'cancelled';
    if (wasHeard && !(run && wasBystander(run)) && isUntroubled(member, at) && isUntroubled(use.member, at)) {
      world.fail(
        'limit-paused',
        `${name} was paused at ${at.toFixed(1)} for ${duration} ms, and has ${show([use])}.`,
      );
    }
  }

  /** The highest value that a term may have had when the permit was given. */
  function bound({ sets }, usual, term, { member }) {
    const grace = newsTime(world) + (usual.per ?? 0) + 2000;
    const isSettled = (set) =>
      set.ok && set.answeredAt < world.time - grace && set.member.process.trouble(set.calledAt) === 0;
    const last = member.process.trouble(0) === 0 ? sets.findLast(isSettled) : undefined;
    const candidates = sets.filter(
      (set) =>
        !last || !set.ok || set.answeredAt >= last.calledAt || set.member.process.trouble(set.calledAt) > 0,
    );
    return Math.max(
      last ? 0 : usual[term],
      ...candidates.map(({ allowance }) => allowance?.[term] ?? usual[term]),
    );
  }

  /** On top of other trouble, even a short stall can make it act too late. */
  const wasStalled = (use) =>
    wasCutOff(use) &&
    use.member.process.trouble(use.startedAt - 2 * world.setup.lease, world.time, 'stall') > 0;

  const wasCutOff = ({ scope, member, startedAt }) => scope.store && couldLoseLease(member, startedAt);

  function checkWindow(name, starts, per, max) {
    const total = (list) => list.reduce((sum, { cost }) => sum + cost, 0);
    if (total(starts) <= max) return;
    const counted = starts.filter(({ use }) => !wasStalled(use));
    if (total(counted) <= max) return;
    const rule = counted.some(({ use }) => wasCutOff(use)) ? 'window-cut-off' : 'window';
    world.fail(
      rule,
      `${name} allows ${max} in ${per} ms, and had ${total(counted)}: ${show(counted.map(({ use }) => use))}.`,
    );
  }

  function checkPlaces(name, holders, concurrency) {
    if (holders.length <= concurrency) return;
    const outlivedMill = ({ member }) =>
      world.time > member.closingAt + world.setup.lease / 2 && member.state === 'closed';
    const counted = holders.filter(
      (use) => !wasStalled(use) && !outlivedMill(use) && !(wasCutOff(use) && isBeyondHelp(use)),
    );
    if (counted.length <= concurrency) return;
    const rule = counted.some(wasCutOff) ? 'concurrency-cut-off' : 'concurrency';
    world.fail(rule, `${name} allows ${concurrency} at once, and has ${show(counted)}.`);
  }
}

/** It has been told to stop, or nothing can be seen of that. */
const isBeyondHelp = ({ run }) =>
  !run || run.toldAt < Infinity || run.step.by === 'spinning' || run.step.by === 'working';

const show = (uses) =>
  uses
    .slice(0, 12)
    .map(
      ({ run, member, startedAt }) =>
        `${run?.job.name ?? 'a call'} in ${member.name} at ${startedAt.toFixed(1)}`,
    )
    .join(', ');
