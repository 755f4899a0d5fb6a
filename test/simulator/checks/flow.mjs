import { EPOCH } from '../machine/loop.mjs';
import { LONGEST_LATENCY } from '../machine/messages.mjs';
import { couldLoseLease, isUntroubled, wasOnItsWay } from './excuses.mjs';

/** How many jobs of one tenant a worker may start that it claimed past another tenant's. */
const MOST_TURNS = 3;

/** The jobs of an order key run one at a time, in the order in which they were added. */
export function checkKeys(world) {
  const { ledger } = world;

  world.on('begin', (run) => {
    const { job, member, claim } = run;
    const { request } = job;
    // A process may begin what it was handed before it learns that the lease is gone.
    if (!request.orderKey || claim?.ending) return;
    const beside = [...ledger.running].find(
      (other) => other.job.request.orderKey === request.orderKey && !mayLinger(other, member),
    );
    if (beside) world.fail('key-overlap', `${member.name} began ${job.name} while ${beside.job.name} runs.`);
    const earlier = ledger.requests.filter(
      (other) => other.orderKey === request.orderKey && isAhead(other, request),
    );
    // In memory, the event that says how a job ended may come a moment after the next has begun.
    world.afterEvents(() => {
      const passed = earlier.find(
        ({ job }) =>
          job &&
          job.revivals === 0 &&
          (!job.final || (job.final === 'dead' && job.request.holds && !job.removalAsked)),
      );
      if (passed && job.revivals === 0)
        world.fail('key-order', `${member.name} began ${job.name} before ${passed.job.name} had finished.`);
    });
  });

  world.on('call', ({ method, job }) => {
    if (method === 'remove') job.removalAsked = true;
  });

  /** Only its own process can wait for a run that has lost its lease, was cancelled, or has outlasted its grace. */
  function mayLinger({ member, claim, startedAt, toldAt, job, step }, beginner) {
    if (claim?.ending === 'lost' || couldLoseLease(member, startedAt)) return true;
    if (claim?.ending === 'cancelled') return member !== beginner || toldAt === Infinity;
    const { grace = 250, timeout = Infinity } = job.request.options;
    const stopAt = Math.min(startedAt + timeout, member.closingAt);
    return member !== beginner && step.takes > 0 && world.time >= stopAt + grace;
  }
}

/** The calls of one process keep their order, whether or not it awaits them. */
const isAhead = (a, b) =>
  a.acceptedAt <= b.calledAt ||
  (a.acceptedAt < Infinity && a.tag < b.tag && a.member === b.member && !a.byJob && !b.byJob);

/** A worker starts only a few jobs of one tenant while another's could have been claimed, and none of a paused one. */
export function checkTurns(world) {
  const { ledger, setup } = world;
  /** By line and tenant: how often each member and tenant has gone ahead of it since it last had a start. */
  const passes = new Map();
  const lineOf = ({ queue, name, priority }, tenant) => `${queue} ${name} ${priority} ${tenant}`;

  /** By line and tenant: when a turn last went to a job that could not use it. Earlier claims took nothing from it. */
  const spentAt = new Map();
  /** By line and tenant: its last start. */
  const begunAt = new Map();

  function spend(store, row) {
    const line = `${store.name} ${lineOf(row, row.tenant)}`;
    passes.delete(line);
    spentAt.set(line, world.time);
  }

  /** Claims whose jobs have not begun. */
  const unstarted = new Set();
  /** By such a claim: a complaint that stands unless its job turns out to be one that could not use its turn. */
  const doubts = new Map();

  function decide(claim, stands) {
    if (unstarted.delete(claim) && stands && doubts.has(claim)) world.fail('turns', doubts.get(claim));
  }

  // The job was cancelled, has expired, or waits out its lost leases.
  world.on('claimEnded', (claim) => {
    const { row, job, ending } = claim;
    const isBack = ending === 'waiting' && !(row?.expiresAt && row.expiresAt <= EPOCH + world.time);
    decide(claim, isBack);
    if (row && !isBack && !job.runs.some((run) => run.claim === claim)) spend(claim.store, row);
  });

  world.on('commit', ({ member, method, store, answer, args: [{ except } = {}] }) => {
    if (method !== 'claim' || answer.length === 0 || !ledger.hasTenants) return;
    const waiting = store.claimable().filter(({ tenant }) => !except?.includes(tenant));
    const lines = new Set(waiting.map((row) => lineOf(row, row.tenant)));
    const tenants = [...new Set(waiting.map(({ tenant }) => tenant))];
    for (const row of answer) {
      const passed = tenants.filter((tenant) => tenant !== row.tenant && lines.has(lineOf(row, tenant)));
      Object.assign(ledger.claimOf(row), {
        row,
        store,
        passedAt: world.time,
        passed: passed.filter(
          (tenant) => !answer.some((each) => each.tenant === tenant && each.name !== row.name),
        ),
      });
      unstarted.add(ledger.claimOf(row));
      // The tenant's turn has gone to a job that must wait for its own last attempt to stop.
      if ([...ledger.running].some((run) => run.member === member && run.job.id === row.id))
        spend(store, row);
      // The tenant's turn has gone to a job of another kind.
      for (const { name } of setup.definitions)
        if (name !== row.name) passes.delete(`${store.name} ${lineOf({ ...row, name }, row.tenant)}`);
    }
    for (const line of passes.keys())
      if (line.startsWith(`${store.name} `) && !lines.has(line.slice(store.name.length + 1)))
        passes.delete(line);
  });

  world.on('begin', (run) => {
    const { member, job, claim } = run;
    const { definition, queue, scope, tenant } = job.request;
    if (tenant && !definition.setUpTakes && !scope.inline)
      checkPause(run, ledger.pauses.ofTenant(scope, tenant));
    // One that resumes has had its turn before its code begins.
    const isInTurn = run.resumedAt === undefined;
    decide(claim, isInTurn);
    if (!claim?.row || run.leader) return;
    passes.delete(`${scope.name} ${lineOf(claim.row, tenant)}`);
    begunAt.set(`${scope.name} ${lineOf(claim.row, tenant)}`, world.time);
    // A batch that is not full has waited for company, and let its turn go by.
    const hasWaited = definition.batch && run.company.length < definition.batch.size;
    // A limit may refuse the other tenant, and jobs on different threads may start out of order.
    const isPlain =
      !definition.limits?.length && (definition.runIn === 'main' || setup.queues[queue]?.concurrency === 1);
    if (!isPlain || !isInTurn || !isUntroubled(member, world.time)) return;
    for (const other of claim.passed) {
      const line = `${scope.name} ${lineOf(claim.row, other)}`;
      if (claim.passedAt <= spentAt.get(line) || (hasWaited && claim.passedAt <= begunAt.get(line))) continue;
      const counts = passes.get(line) ?? passes.set(line, new Map()).get(line);
      const who = `${member.name} ${tenant}`;
      if (counts.set(who, (counts.get(who) ?? 0) + 1).get(who) <= MOST_TURNS) continue;
      const complaint = `${member.name} began ${job.name}, one more of "${tenant}" while "${other}" waits.`;
      const isOthers = ({ store, row }) => `${store.name} ${lineOf(row, row.tenant)}` === line;
      const inHand = [...unstarted].find((each) => each.member === member && isOthers(each));
      if (inHand) doubts.set(inHand, complaint);
      else world.fail('turns', complaint);
    }
  });

  function checkPause(run, standing) {
    if (ledger.pauses.forbids(run, standing))
      world.fail(
        'paused',
        `${run.member.name} began ${run.job.name} of a tenant paused at ${standing.since.toFixed(1)}.`,
      );
  }
}

/** A job expires when its time has passed and not before, and then it does not start. */
export function checkExpiry(world) {
  const { ledger, setup } = world;
  /** A process knows its store's clock to within a round trip. */
  const error = 3 + 2 * setup.roundTrip;

  world.on('begin', (run) => {
    const { job, member } = run;
    const { options, definition, scope, acceptedAt } = job.request;
    if (!options.expiresIn || job.runs.length > 0 || job.revivals > 0 || definition.setUpTakes) return;
    if (job.request.seemsStarted) return;
    // In memory, the wall clock is the store's.
    if (member.clockJumped && !scope.store) return;
    const row = scope.store?.jobs.get(job.id);
    const expiresAt = row
      ? (row.expiresAt || Infinity) - EPOCH
      : acceptedAt + (options.delay ?? 0) + options.expiresIn;
    const deadline = expiresAt + error + LONGEST_LATENCY;
    if (world.time > deadline && isUntroubled(member, expiresAt) && !wasOnItsWay(run, deadline))
      world.fail('expiry', `${member.name} began ${job.name}, which expired at ${expiresAt.toFixed(1)}.`);
  });

  world.on('event', (member, event, { id, error: reason, data }) => {
    const { options, calledAt, member: caller, program, runs } = ledger.requests[data?.tag] ?? {};
    if (event !== 'cancelled' || reason?.code !== 'JOB_EXPIRED' || !options) return;
    // A job that is cancelled between attempts keeps its last error, which may be that of a child.
    if (program && runs.some(({ outcome }) => outcome === 'threw')) return;
    const earliest = calledAt + (options.delay ?? 0) + (options.expiresIn ?? Infinity) - error;
    if (world.time < earliest && isUntroubled(caller, 0) && !caller.clockJumped)
      world.fail(
        'expiry',
        `${member.name} says that ${ledger.jobs.get(id)?.name} has expired before its time.`,
      );
  });
}
