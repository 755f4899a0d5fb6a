/** The most events of one process's main thread in a second in which no job or call begins or ends. */
const MAX_FRUITLESS = 5000;

/**
 * The most events in a second at rest, for each connection. Heartbeat, history, trimming, catalog and schedules may all
 * fall in one second. A poll is two replies and a timer, which is set again if it is early.
 */
const atRest = ({ pollEvery, lease }) => ({
  memory: 30,
  store: 30 + 4000 / Math.min(pollEvery, lease / 2) + 13_000 / lease,
});

/** A run that was stopped on the main thread has one more timer, this long after it. */
const AFTERMATH = 5000;

/** A mill keeps its process alive while it has work, and does not spin while it has none. */
export function checkLifetime(world) {
  const { ledger, setup } = world;
  const tallies = new Map();

  world.on('processEnded', ({ member, ending }) => {
    if (ending !== 'exited') return;
    const [call] = [...member.calls].filter(({ calledAt }) => calledAt < Infinity);
    const isOwn = ({ request, final }) =>
      !final && request?.member === member && !request.scope.store && !request.walksAway;
    const job = [...ledger.jobs.values()].find(isOwn);
    if (call) world.fail('lifetime', `${member.name} exited while its ${call.method} had not settled.`);
    else if (member.state !== 'open') return;
    else if (job) world.fail('lifetime', `${member.name} exited with ${job.name} unfinished in its memory.`);
    else if (member.role.work && world.stores.size > 0)
      world.fail('lifetime', `${member.name} exited, though it is a worker.`);
  });

  // A test runner may take `Date` away as soon as `close` has resolved. Calls to a store that failed may outlast it,
  // and so may a reading that the program itself has not awaited, as when `cancel` looks for its job's connection.
  // A `pause` or `resume` that overlaps `close` may leave a reading behind too.
  const switchedLate = new Set();
  world.on('answer', ({ member, method }) => {
    if ((method === 'pause' || method === 'resume') && member.state !== 'open') switchedLate.add(member);
  });
  world.on('dateReadWhenClosed', (member) => {
    if (switchedLate.has(member)) return;
    if ([...member.calls].some(({ method }) => method === 'stats' || method === 'cancel')) return;
    if (world.loop.thread?.isMain && world.time > member.closedAt && member.process.trouble(0) === 0)
      world.fail('lifetime', `${member.name} is still at work, though its mill has closed.`);
  });

  world.on('turn', (member) => {
    const tally =
      tallies.get(member) ?? tallies.set(member, { total: 0, fruitless: 0, since: 0 }).get(member);
    if (world.time > tally.since + 1000) Object.assign(tally, { fruitless: 0, since: world.time });
    tally.total++;
    if (++tally.fruitless > MAX_FRUITLESS)
      world.fail('spin', `${member.name} has had ${MAX_FRUITLESS} events in a second, for nothing.`);
  });

  for (const event of ['use', 'useEnded', 'call', 'answer']) {
    world.on(event, ({ member }) => Object.assign(tallies.get(member) ?? {}, { fruitless: 0 }));
  }

  world.on('rest', (duration) => {
    const before = new Map([...tallies].map(([member, { total }]) => [member, total]));
    const allowed = Object.values(setup.connections).reduce(
      (sum, to) => sum + (world.stores.has(to) ? atRest(setup).store : atRest(setup).memory),
      0,
    );
    const jobs = ledger.jobs.size;
    const stopped = ledger.requests
      .flatMap(({ runs }) => runs)
      .filter(
        ({ thread, toldAt, endedAt }) =>
          thread.isMain && toldAt <= endedAt && endedAt > world.time - AFTERMATH,
      );
    world.loop.after(duration, undefined, () => {
      for (const [member, total] of before) {
        const due = stopped.filter((run) => run.member === member).length;
        const rate = ((tallies.get(member).total - total - due) * 1000) / duration;
        if (rate > allowed && ledger.jobs.size === jobs)
          world.fail('spin', `${member.name} has ${rate} events a second at rest.`);
      }
    });
  });
}
