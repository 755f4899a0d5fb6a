import { couldLoseLease } from './excuses.mjs';

/** A job that has lost this many leases may be given up. */
const MAX_LOST = 10;

/** A job has one lease at a time, each lease has at most one outcome, and that outcome is what happened. */
export function checkLeases(world) {
  world.on('claim', ({ job, member }) => {
    const last = job.claims.at(-1);
    if (last && !last.ending)
      world.fail('claimed-twice', `${member.name} got ${job.name}, which ${last.member.name} holds.`);
    if (job.final) world.fail('added-twice', `${job.name} was ${job.final}, and is in the store again.`);
  });

  world.on('outcome', (claim, { state, result, attempts, error }) => {
    const { job, member, ending } = claim;
    if (ending)
      world.fail(
        'stale-outcome',
        `${member.name} stored ${job.name} as ${state}, under a claim that was ${ending}.`,
      );
    if (!job.request) return;
    const run = job.runs.findLast((each) => each.claim === claim);
    if (
      state === 'completed' &&
      (run?.outcome !== 'returned' || !result.includes(`"tag":${run.request.tag},`))
    ) {
      world.fail(
        'false-outcome',
        `${member.name} completed ${job.name} with a result that this claim did not give.`,
      );
    }
    // An attempt fails unstarted if an earlier run in its way was told to stop and has not.
    if (run || (state !== 'dead' && state !== 'failed')) return;
    // Its time may run out while its steps are read.
    if (job.runs.some(({ request }) => request.program) && error.includes('JOB_TIMEOUT')) return;
    const wasInTheWay = (each) =>
      each.member === member && each.endedAt >= claim.deliveredAt && isSame(each.job, job);
    if (world.ledger.requests.some(({ runs }) => runs.some(wasInTheWay))) return;
    const lost = job.claims.filter((each) => each.ending === 'lost').length;
    if (lost < MAX_LOST) {
      world.fail(
        'given-up',
        `${job.name} is dead, unstarted, after ${attempts} attempts and ${lost} lost leases.`,
      );
    }
  });

  world.on('claimEnded', ({ job, member, ending, renewedAt, deliveredAt }) => {
    if (ending !== 'lost' || deliveredAt === Infinity || member.process.ending === 'killed') return;
    // A closing mill gives up on a store sooner than on a lease.
    if (member.state !== 'open' && member.process.trouble(member.closingAt - world.setup.lease) > 0) return;
    if (couldLoseLease(member, renewedAt + world.setup.lease / 2)) return;
    world.fail(
      'lease-lost',
      `${member.name} let the lease of ${job.name} run out. Its mill is ${member.state}.`,
    );
  });
}

/** Jobs with one name and key wait for each other as the attempts of one job do. */
const isSame = (a, b) =>
  a === b ||
  (a.request.orderKey && a.request.orderKey === b.request.orderKey) ||
  (a.request.definition === b.request.definition &&
    keyOf(a.request) !== undefined &&
    keyOf(a.request) === keyOf(b.request));

const keyOf = ({ options, atomic }) => (atomic ? 'atomic' : options.key);
