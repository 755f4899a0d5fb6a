import { EPOCH } from '../machine/loop.mjs';
import { isFinal } from '../store/job.mjs';

/** A scenario of days sets a longer `lookEvery`. */
const LOOK_EVERY = 250;

/**
 * A job on a store that nothing holds up starts soon, and one that has ended is soon stored. Whatever might hold it up
 * is taken to: a thread or a place that is in use anywhere, a window with any start in it, a fault not long ago.
 * In memory no poll makes up for a lost wake-up, so there the end of the run finds the job unfinished.
 */
export function checkProgress(world) {
  const { ledger, setup } = world;
  if (world.stores.size === 0) return;
  // A contested exchange of permits takes up to ten round trips, and a job may wait for two and then its own.
  const patience = 2500 + 35 * setup.roundTrip + (setup.channel ? 0 : 2 * setup.pollEvery);
  /** By resource: how many use it, and from when it is free if none does. */
  const resources = new Map();
  const resource = (name) => resources.get(name) ?? resources.set(name, { users: 0, freeAt: 0 }).get(name);
  const occupy = (name, until) => {
    resource(name).freeAt = Math.max(resource(name).freeAt, until);
  };
  const seenReadyAt = new WeakMap();

  function usedBy({ thread, charges, run }) {
    const names = charges.map(({ account }) => account);
    if (run)
      names.push(
        thread.isMain ? 'main' : 'threads',
        `queue ${run.request.queue}`,
        `name ${run.request.definition.name}`,
        ...run.company.flatMap(({ job }) => [job.name, job.request.orderKey]),
      );
    return names;
  }

  /** A duplicate's data may have other limit keys. */
  const chargesOf = (job) =>
    (job.request.options.key ? ledger.requests.filter((each) => each.job === job) : [])
      .concat(job.request)
      .flatMap((request) => ledger.chargesOf(request));

  function neededBy(job) {
    const { name, request } = job;
    const { concurrency, rate } = setup.queues[request.queue] ?? {};
    const names = [name, ...chargesOf(job).map(({ account }) => account)];
    // A queue that keeps its order waits for whatever its first job does.
    if (concurrency || rate) names.push(`queue ${request.queue}`);
    if (names.length > 1 || request.definition.runIn !== 'main') names.push('threads');
    if (request.options.key || request.scheduled) names.push(`name ${request.definition.name}`);
    if (setup.crowded) names.push('claims');
    return names;
  }

  // Many queues of large jobs take turns at a few claims.
  world.on('claim', ({ job }) => job.request?.data?.bulk > 0 && occupy('claims', world.time));

  world.on('use', (use) => {
    for (const name of usedBy(use)) resource(name).users++;
    for (const { account, allowance } of use.charges)
      occupy(account, world.time + 1.1 * (allowance.per ?? 0));
  });
  world.on('useEnded', (use) => {
    for (const name of usedBy(use)) {
      resource(name).users--;
      occupy(name, world.time);
    }
    for (const { account, allowance } of use.charges)
      occupy(account, world.time + (allowance.breaker?.for ?? 0));
  });
  world.on('charged', ({ charges: [{ account, allowance }] }) => {
    // Under a spread, it may put the next start off for more than a window.
    occupy(account, world.time + 2.2 * (allowance.per ?? 0));
  });
  world.on('deferred', ({ charges }, pause) => {
    for (const { account } of charges) occupy(account, world.time + pause);
  });

  // A free place is kept for a process that has lately asked for one.
  world.on('commit', ({ method, args, answer, store }) => {
    for (const { key, value } of method === 'swap' && answer ? args[0] : []) {
      const [, name, ofKey] = /^limit:\d+:([^:]+):(.*)$/.exec(key) ?? [];
      const { shares, contenders = [] } = name && value ? JSON.parse(value) : {};
      for (const [, until] of shares ? [] : contenders)
        occupy(ledger.charge(store, { name, key: ofKey }).account, world.time + until);
    }
  });

  /** Since when nothing has held the job up. */
  function freeSince(job, row) {
    const { scope, queue } = job.request;
    const pause = ledger.pauses.of(scope, queue);
    const works = ({ isOpen, role: { work } }) => isOpen && (work === true || (work || []).includes(queue));
    const workerSince = Math.min(...world.members.filter(works).map(({ openedAt }) => openedAt));
    const waits = neededBy(job).map((name) => (resource(name).users > 0 ? Infinity : resource(name).freeAt));
    const recoveredAt =
      Math.max(world.troubledUntil, ledger.abandonedAt) +
      setup.lease +
      Math.min(setup.pollEvery, setup.lease) +
      1000;
    // Only the process that parked a group hears that its pause has ended.
    const recheck = world.members.every(({ isOpen }) => isOpen) ? 0 : 5000;
    for (const charge of chargesOf(job))
      for (const { paused, since } of ledger.limitPauses.over(charge))
        waits.push(paused === false ? since + recheck : Infinity);
    const { tenant, orderKey } = job.request;
    const ofTenant = tenant ? ledger.pauses.ofTenant(scope, tenant) : pause;
    waits.push(ofTenant.paused === false ? ofTenant.since : Infinity);
    if (orderKey) waits.push(resource(orderKey).users > 0 ? Infinity : resource(orderKey).freeAt);
    const revivedAt = job.revivals > 0 ? job.finalAt : 0;
    if (!seenReadyAt.has(job)) seenReadyAt.set(job, world.time);
    return Math.max(
      seenReadyAt.get(job),
      row.dueAt - EPOCH,
      revivedAt,
      pause.paused === false ? pause.since : Infinity,
      workerSince,
      recoveredAt,
      ...waits,
    );
  }

  /** Nothing holds up an expiry, as long as some process polls. */
  function checkExpired(job, row) {
    if (!row.expiresAt || isFinal(row) || job.runs.length > 0 || job.request.definition.setUpTakes) return;
    const pollers = world.members.filter(({ isOpen, role }) => isOpen && role.work);
    const recoveredAt = world.troubledUntil + 2 * setup.lease + 1000;
    const since = Math.max(
      row.expiresAt - EPOCH,
      job.request.acceptedAt,
      recoveredAt,
      Math.min(...pollers.map(({ openedAt }) => openedAt)),
    );
    if (world.time - since > patience)
      world.fail('late', `${job.name} is ${row.state}, long after it expired.`);
  }

  function look() {
    for (const store of world.stores.values()) {
      // The main thread's shared places count only once they may have run out.
      if (resource('main').users >= 100 || store.jobs.size > 2000) continue;
      for (const row of store.jobs.values()) {
        const job = ledger.jobs.get(row.id);
        if (row.state === 'blocked') seenReadyAt.delete(job);
        checkExpired(job, row);
        // Stopping an atomic job parks its runs for a while.
        if (isFinal(row) || row.state === 'blocked' || !job.request || job.request.atomic) continue;
        const since = freeSince(job, row);
        if (world.time - since > patience) {
          world.fail(
            'late',
            `${job.name} is ${row.state}, and nothing has held it up since ${since.toFixed(0)}.`,
          );
        }
      }
    }
    world.loop.after(setup.lookEvery ?? LOOK_EVERY, undefined, look);
  }
  look();
}
