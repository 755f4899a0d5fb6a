import { Cells } from './cells.mjs';
import { Flow } from './flow.mjs';
import { bytesOf, copyOf, holdsOrderKey, isFinal, isLeased } from './job.mjs';
import { Journals } from './journals.mjs';
import { Records } from './records.mjs';

const OUTCOME = ['group', 'attempts', 'startedAt', 'finishedAt', 'result', 'error', 'trail'];
const YIELD_TO_RERUN = ['completed', 'failed', 'dead', 'delayed'];

/** Takes jobs that are sorted by priority and position. */
function inTurns(jobs, after) {
  if (!jobs.some((job) => job.tenant)) return jobs;
  const rounds = new Map();
  const seats = jobs.map((job) => {
    const [id, last] = [`${job.priority} ${job.tenant}`, after?.get(job.priority)];
    const round = rounds.get(id) ?? 0;
    rounds.set(id, round + 1);
    return { job, round: round + Number(last !== undefined && job.tenant <= last) };
  });
  seats.sort(
    (a, b) => b.job.priority - a.job.priority || a.round - b.round || (a.job.tenant < b.job.tenant ? -1 : 1),
  );
  return seats.map(({ job }) => job);
}

/** A durable store, written as plainly as the seam allows. Every call is synchronous: a `Link` makes a driver of it. */
export class Store {
  /** By id, in the order of adding. */
  jobs = new Map();
  /** By queue and group: when the park ends. */
  parks = new Map();
  /** By queue: the running totals. */
  totals = new Map();
  /** The links that listen for hints. */
  listeners = new Set();
  records = new Records(this);
  flow = new Flow(this);
  journals = new Journals(this);
  /** Told of each job whose lease is taken back. */
  onExpiry = () => {};
  /** May make a job's data larger as it is stored. */
  swell = (data) => data;
  #receipts = new Map();
  #serial = 0;

  /** `now` gives whole epoch milliseconds. */
  constructor(name, now) {
    this.name = name;
    this.now = now;
    this.cells = new Cells(now);
  }

  add(jobs, { receipt }) {
    const last = this.#receipts.get(receipt?.sender);
    if (last && last.number >= receipt.number) return last.duplicates;
    const duplicates = [];
    for (const [index, job] of jobs.entries()) {
      const same = this.jobs.get(job.id);
      const holder = same ?? this.holderOf(job);
      if (holder) duplicates.push({ index, id: holder.id });
      else this.#insert(job);
      if (holder && !same && job.rerun) this.#rerun(holder, job);
    }
    if (receipt) this.#receipts.set(receipt.sender, { number: receipt.number, duplicates });
    return duplicates;
  }

  claim({ queue, names, count, caps, lease, bytes = Infinity, after, except }) {
    const shares = new Map();
    const isCapped = ({ group, name }) =>
      group && shares.set(group, (shares.get(group) ?? 0) + 1).get(group) > (caps.get(name) ?? Infinity);
    const candidates = this.claimable()
      .filter((job) => job.queue === queue && names.includes(job.name) && !except?.includes(job.tenant))
      .sort((a, b) => b.priority - a.priority)
      .filter((job) => !isCapped(job));
    const taken = [];
    let size = 0;
    for (const job of inTurns(candidates, after)) {
      if (taken.length >= count || (taken.length > 0 && size >= bytes)) break;
      job.state = 'claimed';
      job.token = `t${++this.#serial}`;
      job.leasedUntil = this.now() + lease;
      size += bytesOf(job);
      taken.push(copyOf(job));
    }
    return taken;
  }

  extend(reports, lease) {
    const lost = [];
    for (const { job: claimed, startedAt, trail } of reports) {
      const job = this.leased(claimed);
      if (!job) lost.push(claimed.id);
      else {
        job.leasedUntil = this.now() + lease;
        job.trail = trail ?? job.trail;
        if (startedAt > 0) Object.assign(job, { state: 'running', startedAt, expiresAt: 0 });
      }
    }
    return lost;
  }

  settle(settlements, parks) {
    for (const { queue, group, duration } of parks)
      this.parks.set(`${queue}\0${group}`, this.now() + duration);
    return settlements.flatMap((settlement) => {
      const reason = this.settleOne(settlement);
      return reason ? [{ id: settlement.job.id, reason }] : [];
    });
  }

  /** Returns the reason if it is refused. */
  settleOne(settlement) {
    const { state, delay, discard } = settlement;
    const job = this.leased(settlement.job);
    if (!job) return 'lost';
    if (job.nextData !== undefined && YIELD_TO_RERUN.includes(state)) return 'rerun';
    for (const field of OUTCOME) job[field] = settlement[field];
    if (settlement.started) job.expiresAt = 0;
    if (state === 'retrying' || state === 'delayed')
      job.dueAt = Math.max(Math.ceil(this.now() + delay), job.dueAt);
    if (isFinal(settlement)) this.finish(job, state);
    else this.release(job, state);
    if (state === 'delayed') this.journals.suspended(job, settlement.wake);
    if (discard && isFinal(job)) this.delete(job);
  }

  poll(reapBy = this.now()) {
    const now = this.now();
    let next = Infinity;
    const expired = [];
    for (const job of this.jobs.values()) {
      if (isLeased(job) && job.leasedUntil <= Math.min(reapBy, now)) {
        this.onExpiry(job);
        job.lost++;
        job.startedAt = 0;
        this.release(job);
      } else if (job.state === 'delayed' || job.state === 'retrying') {
        if (job.dueAt <= now) job.state = 'waiting';
        else next = Math.min(next, job.dueAt);
      }
      if (!job.expiresAt || isLeased(job) || isFinal(job)) continue;
      if (job.expiresAt <= now) expired.push(job.id);
      else next = Math.min(next, job.expiresAt);
    }
    for (const [park, until] of this.parks) {
      if (until <= now) this.parks.delete(park);
      else next = Math.min(next, until);
    }
    const best = new Map();
    for (const { queue, priority } of this.claimable()) {
      best.set(queue, Math.max(best.get(queue) ?? -Infinity, priority));
    }
    return { ready: [...best].map(([queue, priority]) => ({ queue, priority })), dueIn: next - now, expired };
  }

  claimable() {
    const now = this.now();
    const isParked = ({ queue, group }) => group !== '' && this.parks.get(`${queue}\0${group}`) > now;
    return [...this.jobs.values()].filter((job) => job.state === 'waiting' && !isParked(job));
  }

  /** The job, if this token still holds its lease. */
  leased({ id, token }) {
    const job = this.jobs.get(id);
    return job && isLeased(job) && job.token === token ? job : undefined;
  }

  holderOf({ name, key }) {
    if (!key) return undefined;
    return [...this.jobs.values()].find((job) => job.key === key && job.name === name && !isFinal(job));
  }

  finish(job, state) {
    job.state = state;
    job.data = job.nextData ?? job.data;
    job.nextData = undefined;
    this.totals.get(job.queue)[state === 'dead' ? 'died' : state]++;
    this.countDown(job, 1);
    this.journals.childEnded(job);
    this.#passKey(job);
  }

  delete(job) {
    this.jobs.delete(job.id);
    this.#passKey(job);
  }

  /** The holder of a job's order key. */
  firstInOrder(job) {
    return this.#inOrder(job).find(holdsOrderKey);
  }

  #inOrder({ queue, ordered }) {
    return ordered
      ? [...this.jobs.values()].filter((job) => job.ordered === ordered && job.queue === queue)
      : [];
  }

  #passKey(from) {
    const line = this.#inOrder(from);
    const next = line.find((job) => job.state === 'blocked');
    if (next && !line.some(holdsOrderKey)) this.release(next);
  }

  #rerun(holder, { data, delay, debounce, expiresAt }) {
    const field = isLeased(holder) ? 'nextData' : 'data';
    this.journals.gotData(holder);
    if (debounce > 0) {
      if (!holder.dueBy || holder[field] === undefined) holder.dueBy = Math.ceil(this.now() + debounce);
      holder.dueAt = Math.max(holder.dueAt, Math.min(Math.ceil(this.now() + delay), holder.dueBy));
      holder.expiresAt &&= expiresAt && Math.max(holder.expiresAt, expiresAt);
      if (holder.state === 'waiting') this.release(holder);
    }
    holder[field] = data;
  }

  countDown(child, by) {
    const parent = this.jobs.get(child.parent);
    if (parent?.state !== 'blocked') return;
    parent.children -= by;
    if (parent.children === 0) this.release(parent);
  }

  #insert(added) {
    const job = Object.assign(copyOf(added), {
      children: added.children,
      leasedUntil: 0,
      nextData: undefined,
      journal: undefined,
    });
    job.data = this.swell(job.data);
    job.position = ++this.#serial;
    job.dueAt = job.state === 'delayed' ? Math.ceil(this.now() + added.delay) : 0;
    job.dueBy = added.debounce && Math.ceil(this.now() + added.debounce);
    if (this.firstInOrder(job)) job.state = 'blocked';
    this.jobs.set(job.id, job);
    const totals = this.totals.get(job.queue) ?? {
      added: 0,
      completed: 0,
      failed: 0,
      cancelled: 0,
      died: 0,
      expired: 0,
    };
    totals.added++;
    this.totals.set(job.queue, totals);
  }

  release(job, state = 'waiting') {
    job.state = state === 'waiting' && job.dueAt > this.now() ? 'delayed' : state;
    job.data = job.nextData ?? job.data;
    job.nextData = undefined;
  }
}
