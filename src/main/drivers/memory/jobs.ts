import type { Payload } from '../../../shared/codec/payload.js';
import { JobIndex } from '../job-index.js';
import { type FinalState, hasExpired, isFinal, type NewJob, type StoredJob } from '../stored-job.js';
import { wallTime } from './expiries.js';
import { Indexes } from './indexes.js';
import { MemoryJournals } from './journals.js';
import { OrderKeys } from './order-keys.js';
import { Queue } from './queue.js';
import { Shelf } from './shelf.js';
import { Table } from './table.js';
import { storeTime, Timeline } from './timeline.js';

// A name holds no NUL, so this tells every name and key apart.
const keyOf = (name: string, key: string): string => `${name}\0${key}`;

const isAhead = (dueAt: number): boolean => dueAt > 0 && dueAt > Math.round(storeTime());

/** Every job, and the moves between states that keep the indexes and counts true. */
export class Jobs {
  readonly byId = new JobIndex<StoredJob>();
  readonly indexes = new Indexes();
  readonly orderKeys = new OrderKeys();
  readonly queues = new Map<string, Queue>();
  readonly due = new Timeline<StoredJob>();
  readonly history = new Shelf();
  readonly dead = new Shelf();
  readonly journals = new MemoryJournals({
    find: (id) => this.byId.get(id),
    wake: (job) => this.setDue(job, storeTime()),
  });
  readonly nextData = new Map<StoredJob, Payload>();
  /** Of each unfinished job that was debounced: when its burst ends. */
  readonly bursts = new Map<StoredJob, number>();
  /** By the id of a parent: the positions between which its children stand, and how many are stored. */
  readonly broods = new Map<string, { first: number; last: number; size: number }>();
  readonly #keys = new Table<StoredJob>();
  /** Of each blocked parent: how many of its children are unfinished. */
  readonly #awaited = new Map<StoredJob, number>();
  /** Of each unfinished parent: the final children that are kept off the shelves for it. */
  readonly #spared = new Map<StoredJob, StoredJob[]>();

  queue(name: string): Queue {
    let queue = this.queues.get(name);
    if (!queue) {
      queue = new Queue(this.indexes);
      this.queues.set(name, queue);
    }
    return queue;
  }

  holderOf(name: string, key: string): StoredJob | undefined {
    return key ? this.#keys.get(keyOf(name, key)) : undefined;
  }

  insert(job: NewJob): void {
    const queue = this.queue(job.queue);
    this.byId.set(job, job);
    this.indexes.add(job);
    queue.counts.added++;
    if (job.parent) {
      const { first = job.position, size = 0 } = this.broods.get(job.parent) ?? {};
      this.broods.set(job.parent, { first, last: job.position, size: size + 1 });
    }
    if (job.key) {
      this.#keys.add(keyOf(job.name, job.key), job);
      if (job.debounce > 0) this.bursts.set(job, storeTime() + job.debounce);
    }
    if (job.ordered && !this.orderKeys.join(job)) {
      if (job.state === 'delayed') job.dueAt = Math.round(storeTime() + job.delay);
      this.#block(job);
    } else if (job.state === 'waiting') {
      queue.enter(job);
    } else if (job.state === 'delayed') {
      this.delay(job, 'delayed', storeTime() + job.delay);
    } else {
      this.#block(job);
      this.#awaited.set(job, job.children);
    }
  }

  /** Takes an unfinished job that is not waiting out of its state. One of the next three moves follows. */
  leave(job: StoredJob): void {
    const { counts } = this.queue(job.queue);
    if (job.state === 'claimed') counts.claimed--;
    else if (job.state !== 'waiting') counts[job.state]--;
    if (this.nextData.size === 0) return;
    job.data = this.nextData.get(job) ?? job.data;
    this.nextData.delete(job);
  }

  wait(job: StoredJob): void {
    if (isAhead(job.dueAt)) this.delay(job, 'delayed', job.dueAt);
    else this.queue(job.queue).enter(job);
  }

  delay(job: StoredJob, state: 'delayed' | 'retrying', at: number): void {
    this.indexes.move(job, state);
    job.dueAt = Math.round(at);
    this.queue(job.queue).counts[state]++;
    this.due.set(job, at);
  }

  finish(job: StoredJob, state: FinalState, discard: boolean): void {
    const { counts } = this.queue(job.queue);
    this.indexes.move(job, state);
    if (state === 'completed') counts.completed++;
    else counts[state]++;
    if (state === 'dead') counts.died++;
    if (job.key) {
      this.#keys.delete(keyOf(job.name, job.key));
      this.bursts.delete(job);
    }
    if (job.ordered && !(state === 'dead' && job.hold)) this.#leaveOrder(job);
    if (job.parent) {
      this.#await(job, -1);
      this.journals.childEnded(job);
    }
    if (this.#spared.size > 0) this.#shelveChildren(job);
    if (discard) this.delete(job);
    else this.shelfOf(job).put(job);
  }

  /** Sets when a job is due, and moves it if its state follows from that. */
  setDue(job: StoredJob, at: number): void {
    const { state } = job;
    job.dueAt = Math.round(at);
    if (state === 'waiting' && isAhead(job.dueAt)) {
      this.delay(job, 'delayed', at);
      this.queue(job.queue).forget(job);
    } else if (state === 'delayed' || state === 'retrying') {
      if (isAhead(job.dueAt)) return void this.due.set(job, at);
      this.due.delete(job);
      this.leave(job);
      this.wait(job);
    }
  }

  cancel(job: StoredJob): void {
    const wasWaiting = job.state === 'waiting';
    this.due.delete(job);
    this.#awaited.delete(job);
    this.leave(job);
    job.finishedAt = job.expiresAt ? wallTime() : Date.now();
    this.finish(job, 'cancelled', false);
    if (wasWaiting) this.queue(job.queue).forget(job);
    if (hasExpired(job)) this.queue(job.queue).counts.expired++;
  }

  revive(job: StoredJob): void {
    this.dead.remove(job);
    this.leave(job);
    job.attempts = job.lost = job.startedAt = job.finishedAt = 0;
    job.error = '';
    if (job.expiresAt) job.expiresAt = 0;
    if (job.key) this.#keys.add(keyOf(job.name, job.key), job);
    if (job.parent) this.#await(job, 1);
    if (job.ordered && !this.orderKeys.join(job)) this.#block(job);
    else this.wait(job);
  }

  /** Deletes a final job that is on no shelf. */
  delete(job: StoredJob): void {
    this.byId.take(job);
    this.indexes.delete(job);
    this.journals.delete(job);
    const brood = job.parent ? this.broods.get(job.parent) : undefined;
    if (brood && --brood.size === 0) this.broods.delete(job.parent);
    if (job.state !== 'dead') return;
    this.queue(job.queue).counts.dead--;
    if (job.ordered && job.hold) this.#leaveOrder(job);
  }

  /** Sets a final job aside if its parent is unfinished, and says whether it did. */
  spare(job: StoredJob): boolean {
    const parent = job.parent ? this.byId.get(job.parent) : undefined;
    if (!parent || isFinal(parent.state)) return false;
    const children = this.#spared.get(parent);
    if (children) children.push(job);
    else this.#spared.set(parent, [job]);
    return true;
  }

  shelfOf(job: StoredJob): Shelf {
    return job.state === 'dead' ? this.dead : this.history;
  }

  reshelve(job: StoredJob): void {
    this.shelfOf(job).remove(job);
    this.shelfOf(job).put(job);
  }

  #block(job: StoredJob): void {
    this.indexes.move(job, 'blocked');
    this.queue(job.queue).counts.blocked++;
  }

  #leaveOrder(job: StoredJob): void {
    const next = this.orderKeys.leave(job);
    if (!next) return;
    this.leave(next);
    this.wait(next);
  }

  #shelveChildren(parent: StoredJob): void {
    for (const child of this.#spared.get(parent) ?? []) {
      // Meanwhile it may have been removed, or revived and perhaps shelved again.
      if (isFinal(child.state) && this.indexes.sequence.at(child.position)) this.reshelve(child);
    }
    this.#spared.delete(parent);
  }

  #await(child: StoredJob, change: 1 | -1): void {
    const parent = this.byId.get(child.parent);
    if (parent?.state !== 'blocked' || parent.ordered) return;
    const awaited = (this.#awaited.get(parent) ?? 0) + change;
    if (awaited > 0) return void this.#awaited.set(parent, awaited);
    this.#awaited.delete(parent);
    this.leave(parent);
    this.wait(parent);
  }
}
