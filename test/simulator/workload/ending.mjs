import { EPOCH } from '../machine/loop.mjs';
import { brief } from '../trace.mjs';
import { SCHEDULE } from './actions.mjs';
import * as calls from './calls.mjs';
import { stopFaults } from './faults.mjs';
import { ATOMIC } from './setup.mjs';

/** How long a world may take to do something, or anything, beyond what its faults and its stores account for. */
const PATIENCE = 45_000;

/** A refused job asks again after 30 s, which must not make up for a wake-up that was lost. On a store, `late` sees that. */
const PATIENCE_IN_MEMORY = 25_000;

const LONGEST_RUN = 3_600_000;

/** A mill that waits for a result rests four times as long as its last look took, even if a fault made it slow. */
const resultLag = ({ members }) => 4 * Math.max(...members.map(({ process }) => process.trouble(0)));

/** In memory a sleep ends at a time on the wall clock. */
const sleepLag = ({ members, setup }) =>
  setup.stepping && Object.values(setup.connections).includes('memory')
    ? Math.max(...members.map(({ clockSetBack }) => clockSetBack))
    : 0;

const openMembers = ({ members }) => members.filter(({ isOpen }) => isOpen);

const openWorkers = (world) => openMembers(world).filter(({ role }) => role.work === true);

/** The jobs that some process should still finish. */
export function unfinished({ ledger }) {
  const isKept = ({ scope, member }) => scope.store || (member.process.alive && member.state !== 'closed');
  return [...ledger.jobs.values()].filter(({ request, final }) => !final && request && isKept(request));
}

/** Waits until nothing is `outstanding`. It is a failure if the world stands still meanwhile, or goes round in circles. */
async function waitOut(world, outstanding) {
  const { ledger, setup, stores } = world;
  const allowed = 300_000 + 100 * ledger.requests.length;
  let [fewest, mostEvents] = [outstanding().length, world.events + allowed];
  const goesInCircles = () => {
    if (world.events <= mostEvents) return false;
    const { length } = outstanding();
    if (length >= fewest) return true;
    [fewest, mostEvents] = [length, world.events + allowed];
    return false;
  };
  let quietSince = world.time;
  const patience = stores.size > 0 ? PATIENCE : PATIENCE_IN_MEMORY;
  const isStuck = () => {
    quietSince = Math.max(
      quietSince,
      ledger.movedAt,
      ledger.awayUntil,
      Math.max(world.troubledUntil, ledger.abandonedAt) + 2 * setup.lease,
    );
    if (world.time < quietSince + patience + resultLag(world) + sleepLag(world)) return goesInCircles();
    // A job that has lost many leases is put off for long.
    const isPutOff = (job) =>
      job.state === 'retrying' && job.lost >= 2 && job.dueAt > EPOCH + world.time - PATIENCE;
    return ![...stores.values()].some(({ jobs }) => [...jobs.values()].some(isPutOff));
  };
  await world.until(() => outstanding().length === 0 || isStuck(), LONGEST_RUN);
  const left = outstanding();
  if (left.length === 0) return;
  world.fail('stuck', `Still waiting for ${left.slice(0, 5).join(', ')}.`);
  world.loop.stop();
}

const pendingCalls = (members, which = () => true) =>
  members
    .filter(({ process }) => process.alive)
    .flatMap(({ calls }) => [...calls].filter(which))
    .map(({ member, method, about = '' }) => `${member.name}'s ${method} ${about}`);

/** Waits until every job has finished and every call has settled. */
export async function finishAll(world) {
  const outstanding = () => [
    ...unfinished(world).map(({ name }) => name),
    ...[...world.ledger.running]
      .filter(({ step }) => step.takes < Infinity)
      .map(({ job }) => `the run of ${job.name}`),
    ...pendingCalls(world.members),
  ];
  await waitOut(world, outstanding);
}

/** Resumes queues, tenants and limits, and removes schedules. It goes round again if a job has killed a process meanwhile. */
async function undoStandingOrders(world) {
  const isOrder = ({ method }) => /pause|resume|^schedule|createMill/.test(method);
  const { pauses, limitPauses, methods } = world.ledger;
  for (let done = false; !done; ) {
    await world.until(() => world.time > world.troubledUntil && openWorkers(world).length > 0, LONGEST_RUN);
    await waitOut(world, () => pendingCalls(world.members, isOrder));
    if (!methods.has('pause') && !methods.has('schedule') && limitPauses.asked.size === 0) return;
    await world.sleep(Math.max(pauses.doubtfulUntil - world.time, 0));
    const answers = [];
    for (const member of openMembers(world)) {
      const id = `${member.scopeOf().name}-${SCHEDULE}`;
      if (methods.has('pause')) answers.push(await member.call('resume', (mill) => mill.resume()));
      for (const tenant of pauses.tenants) answers.push(await calls.switchTenant(member, 'resume', tenant));
      for (const limit of member.role.bare ? [] : limitPauses.asked.values())
        answers.push(await calls.switchLimit(member, 'resume', limit));
      if (methods.has('schedule'))
        answers.push(await member.call('unschedule', (mill) => mill.schedules.remove(id)));
    }
    done = answers.length > 0 && answers.every(({ ok }) => ok);
  }
}

/** Fills each queue's `concurrency` with jobs that overlap, which shows that no place has leaked. */
async function probePlaces(world) {
  const [member, ...others] = openMembers(world).filter(({ role }) => role.work);
  const { definitions, queues } = world.setup;
  const inThread = definitions.find(({ name }) => name === ATOMIC).runIn !== 'main';
  if (others.length > 0 || member.scopeOf().inline) return;
  for (const [queue, { concurrency, rate }] of Object.entries(queues)) {
    // In memory, a program that has nothing else to do ends with its last job.
    if (!concurrency || rate || !member.isOpen) continue;
    const count = Math.min(
      concurrency,
      inThread ? (member.role.threads.max ?? member.role.threads) : Infinity,
    );
    const takes = 500 + 4 * count * world.setup.roundTrip;
    const items = Array(count).fill({ name: ATOMIC, steps: [{ takes }], options: { queue } });
    const { requests } = await calls.addMany(member, items);
    await finishAll(world);
    const starts = requests.map(({ runs }) => runs[0]?.startedAt);
    if (Math.max(...starts) - Math.min(...starts) >= takes - 1) {
      world.fail('leak', `Queue ${queue} no longer runs ${count} jobs at once in ${member.name}.`);
    }
  }
}

/** Asks for `stats` until `complaintAbout` finds nothing in them, which it must by the deadline. */
async function expectOfStats(member, rule, deadline, complaintAbout) {
  const { world } = member;
  for (let pause = 100; member.isOpen; pause = Math.min(1.5 * pause, 2000)) {
    const late = world.time > deadline();
    const { value: stats } = await member.call('stats', (mill) => mill.stats());
    const complaint = stats && complaintAbout(stats);
    if (!complaint) return;
    if (late) return world.fail(rule, `${member.name} ${complaint}.`);
    await world.sleep(pause);
    await finishAll(world);
  }
}

/** The mill's counts must come to nothing too. That also waits for jobs in memory whose id the ledger has not seen. */
async function checkCounts(world) {
  const deadline = () => Math.max(world.ledger.movedAt, world.ledger.awayUntil) + PATIENCE;
  for (const member of openWorkers(world)) {
    await expectOfStats(member, 'counts', deadline, ({ waiting, delayed, running, pools }) => {
      const busy = pools.reduce((sum, pool) => sum + pool.busy, 0);
      return waiting + delayed + running + busy > 0 && `counts ${brief({ waiting, delayed, running, busy })}`;
    });
  }
}

/** Every permit must come back, or lapse if its process is gone. */
async function checkPermits(world) {
  const { setup, ledger } = world;
  const longestWindow = Math.max(0, ...Object.values(setup.limits).map(({ per = 0 }) => per));
  const quietAt = () =>
    Math.max(ledger.movedAt, Math.max(ledger.abandonedAt, world.troubledUntil) + 1.5 * setup.lease);
  const deadline = () => quietAt() + 2 * longestWindow + 3000 + 10 * setup.roundTrip;
  for (const member of openWorkers(world)) {
    await expectOfStats(member, 'leak', deadline, ({ limits }) => {
      const held = limits.find(({ used, running }) => Math.abs(used) > 1e-6 || running !== 0);
      return held && `still sees permits of ${held.name} out: ${brief(held.busiest)}`;
    });
  }
}

/** Closes every mill that would keep its process alive, and some of the others, and waits for all processes to end. */
export async function closeAll(world, random) {
  await Promise.all(world.members.map(({ opened }) => opened));
  for (const member of world.members) {
    const isHeld = member.role.work && world.stores.size > 0;
    if (member.isOpen && (isHeld || !random || random.chance(0.5))) member.close();
    member.leave();
  }
  await waitOut(world, () => pendingCalls(world.members));
  const living = () => world.members.filter(({ process }) => process.alive);
  await world.until(() => living().length === 0, 3000 + 10 * world.setup.roundTrip + resultLag(world));
  for (const { name, state } of living())
    world.fail('lifetime', `${name} does not exit, though its mill is ${state} and idle.`);
}

/** The faults stop. Every job must then finish, every promise settle, every permit return and every process exit. */
export async function windDown(world, random, stopSupervising) {
  stopFaults(world);
  world.note(undefined, 'The faults stop.');
  await undoStandingOrders(world);
  await finishAll(world);
  await checkCounts(world);
  if (random.chance(0.3)) {
    await checkPermits(world);
    await world.until(() => openWorkers(world).length > 0, LONGEST_RUN);
    if (world.time > world.troubledUntil + 2 * world.setup.lease) await probePlaces(world);
  }
  if (random.chance(0.1)) {
    await world.sleep(500);
    world.emit('rest', 2000);
    await world.sleep(2001);
  }
  await finishAll(world);
  world.emit('finish');
  stopSupervising();
  await closeAll(world, random);
}
