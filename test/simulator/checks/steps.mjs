import { isDeepStrictEqual } from 'node:util';
import { nameOf } from '../steps.mjs';
import { isFinal } from '../store/job.mjs';
import { brief } from '../trace.mjs';
import { isUntroubled, newsTime } from './excuses.mjs';

/** A process may go on with a job before it learns that the lease is gone. */
const isCurrent = ({ claim, toldAt }) => !claim?.ending && toldAt === Infinity;

/** Which events a job took before it got new data cannot be told from outside. */
const mayRerun = ({ request }) => request.options.key !== undefined;

/** Nothing has gone wrong for any process since then, so that all know their store's clock to within a round trip. */
const hasTrueClocks = ({ members }, since) =>
  members.every((member) => isUntroubled(member, since) && !member.clockJumped);

const clockError = ({ setup }) => 5 + 2 * setup.roundTrip;

/** What is stored is stored under a lease, is never done again, and comes back as it first was. */
export function checkSteps(world) {
  const { steps } = world.ledger;

  world.on('commit', ({ member, method, args, answer }) => {
    for (const { job, entries } of method === 'write' ? args[0] : []) {
      if (answer.includes(job.id)) continue;
      const claim = world.ledger.claimOf(job);
      if (claim.ending)
        world.fail(
          'stale-step',
          `${member.name} wrote for ${claim.job.name}, under a claim that was ${claim.ending}.`,
        );
      for (const { text } of entries) {
        const call = steps.calls[/"did (\d+)"/.exec(text)?.[1]];
        if (call) steps.courseOf(call.run).stored.add(call.operation);
      }
    }
  });

  world.on('stepCalled', (run, operation) => {
    if (isCurrent(run) && steps.courseOf(run).stored.has(operation))
      world.fail(
        'step-repeated',
        `${run.member.name} called ${operation.step} of ${run.job.name}, which is stored.`,
      );
  });

  world.on('reached', (run, operation) => {
    const { reachedAt } = steps.courseOf(run);
    if (!reachedAt.has(operation)) reachedAt.set(operation, world.time);
  });

  world.on('given', (run, operation, value) => {
    const course = steps.courseOf(run);
    const subject = `${run.job.name} got ${brief(value)} from ${nameOf(operation)}`;
    if (course.given.has(operation)) {
      const first = course.given.get(operation);
      if (!isDeepStrictEqual(value, first))
        world.fail('replay', `${subject}, and before that ${brief(first)}.`);
      return;
    }
    course.given.set(operation, value);
    if (operation.step) course.stored.add(operation);
    if (value?.error) return;
    if (operation.step && steps.calls[value.slice(4)].operation !== operation)
      world.fail('replay', `${subject}, which is the result of another step.`);
    const children = operation.run ? course.childrenOf(operation) : [];
    const isWrong = ({ tag }, index) => typeof value[index] !== 'string' && value[index] !== tag;
    if (children.some(isWrong)) world.fail('result', `${subject}, which are not its children's results.`);
    const since = course.reachedAt.get(operation);
    const lasts = operation.sleep ? operation.lasts : value === undefined ? operation.timeout : undefined;
    if (world.time < since + lasts - clockError(world) && hasTrueClocks(world, 0))
      world.fail('early', `${subject} before its ${lasts} ms had passed.`);
  });

  world.on('checkpoint', (run, round) => {
    const course = steps.courseOf(run);
    course.checkpoint = Math.max(course.checkpoint, round);
  });

  world.on('resumedFrom', (run, round) => {
    const { checkpoint } = steps.courseOf(run);
    if (round < checkpoint && isCurrent(run))
      world.fail('replay', `${run.job.name} resumed from ${round}, after the checkpoint ${checkpoint}.`);
  });
}

/** An event that was acknowledged goes to one wait, in the order of sending, and no wait times out beside it. */
export function checkSends(world) {
  const { steps } = world.ledger;
  const isBefore = (a, b) => a.answeredAt <= b.calledAt || (a.member === b.member && a.number < b.number);
  const seen = new Set();

  world.on('given', (run, operation, given) => {
    const { job } = run;
    const { waitFor: name, timeout } = operation;
    if (!name) return;
    const course = steps.courseOf(run);
    const wait = course.once(operation, 'wait', () => ({ operation }));
    if (seen.has(wait)) return;
    seen.add(wait);
    const fail = (what) => world.fail('send', `In ${job.name}, ${nameOf(operation)} ${what}.`);
    const unread = mayRerun(job) ? [] : steps.unread(job, name);
    if (!given) {
      const deadline = course.reachedAt.get(operation) + timeout - 2 * clockError(world);
      const missed = unread.find(({ answeredAt }) => answeredAt < deadline);
      if (missed && hasTrueClocks(world, 0)) fail(`timed out, though event ${missed.number} was there`);
      return;
    }
    const call = steps.sends[given.value];
    if (call?.job !== job || call.name !== name) return fail(`got ${brief(given)}, which was not sent to it`);
    if (call.takenBy) fail(`got event ${call.number}, which ${nameOf(call.takenBy.operation)} had taken`);
    if (
      ['JOB_FINISHED', 'RESULT_GONE'].includes(call.error?.code) &&
      isUntroubled(call.member, call.calledAt)
    )
      fail(`got event ${call.number}, which was refused`);
    call.takenBy = wait;
    const passed = unread.find((other) => isBefore(other, call));
    if (passed) fail(`got event ${call.number} before event ${passed.number}`);
  });
}

/** A job that another adds in a step, or runs as its child, is added once. A child ends with a parent that is cancelled. */
export function checkChildren(world) {
  const { ledger } = world;

  function checkOnce(request, id) {
    if (!request?.addedBy) return;
    request.id ??= id;
    if (request.id !== id)
      world.fail('child-twice', `${request.addedBy.name} has added #${request.tag} a second time.`);
  }
  world.on('addedInStep', (_, request, id) => checkOnce(request, id));
  world.on('begin', ({ job, request }) => {
    checkOnce(request, job.id);
    // In memory, only its start shows that a dead child was retried with its parent.
    if (!request.scope.store && job.final === 'dead' && job.revivals < request.addedBy?.revivals)
      ledger.setFinal(job, undefined);
  });
  world.on('commit', ({ method, args, store }) => {
    for (const { id } of method === 'add' ? args[0] : [])
      if (store.jobs.has(id)) checkOnce(ledger.jobs.get(id)?.request, id);
  });

  function checkEnded(parent, children) {
    const left = children.find(
      ({ job, member, scope }) => job && !job.final && job.revivals === 0 && (scope.store || member.isOpen),
    );
    if (left && !mayRerun(parent))
      world.fail('orphan', `${parent.name} is cancelled, and ${left.job.name} goes on.`);
  }

  world.on('call', (call) => {
    if (call.method === 'cancel') call.children = call.job.children?.filter(({ job }) => job);
  });
  world.on('answer', ({ member, job, children, value, calledAt }) => {
    if (children && value === true && member.isOpen && isUntroubled(member, calledAt))
      world.afterEvents(() => checkEnded(job, children));
  });

  // This covers children that were on their way.
  world.on('final', (parent) => {
    if (parent.final !== 'cancelled' || !parent.children) return;
    const since = world.time - world.setup.lease;
    world.loop.after(3 * newsTime(world), undefined, () => {
      if (world.troubledUntil < since) checkEnded(parent, parent.children);
    });
  });
}

/** On a store, a job is never left suspended once one of its waits can end. In memory the run then ends as `stuck`. */
export function checkWaking(world) {
  const { ledger } = world;
  const { steps } = ledger;

  function check(job) {
    const { store } = job.request.scope;
    const row = store?.jobs.get(job.id);
    const run = job.runs.at(-1);
    const isSuspended =
      row?.state === 'delayed' && run?.claim === job.claims.at(-1) && run?.claim?.ending === 'delayed';
    if (!isSuspended || mayRerun(job) || row.dueAt <= store.now() + 1) return;
    const hasEnded = ({ id }) => id && isFinal(store.jobs.get(id) ?? { state: 'completed' });
    const canEnd = (operation) =>
      operation.run
        ? steps.courseOf(run).childrenOf(operation).every(hasEnded)
        : steps.unread(job, operation.waitFor).length > 0;
    const operation = [...run.waits].find(canEnd);
    if (operation) world.fail('unwoken', `${job.name} is suspended, though ${nameOf(operation)} can end.`);
  }

  world.on('claimEnded', ({ job, ending }) => ending === 'delayed' && check(job));
  world.on('answer', ({ method, job }) => method === 'send' && check(job));
  world.on('final', ({ request }) => request?.addedBy && check(request.addedBy));
}
