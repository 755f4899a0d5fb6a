import { randomUUID } from 'node:crypto';
import type { ClientSession } from 'mongodb';
import type { StoredState } from '../stored-job.js';
import { type Store, UNJOURNALED } from './store.js';

/** `waiting` also counts the leased jobs, so that a claim changes no tally. */
export type Tallied = Exclude<StoredState, 'claimed' | 'running'> | 'added' | 'died';

export type Amounts = Partial<Record<Tallied, number>>;

/** One for each queue, with its name as id. A transaction adds one of its own, which is later folded in. */
export interface TallyDocument {
  _id: string;
  queue: string;
  amounts: Amounts;
  revision?: number;
  auditedAt?: Date;
}

const talliedAs = (state: StoredState): Tallied =>
  state === 'claimed' || state === 'running' ? 'waiting' : state;

/**
 * The changes that one call makes to the counts. They are saved after the jobs, so a crash can lose them:
 * `count` trusts them only for large numbers, and `audit` mends them.
 */
export class Tally {
  readonly #queues = new Map<string, Amounts>();

  add(queue: string, what: StoredState | Tallied, amount: number): void {
    const amounts = this.#queues.get(queue) ?? {};
    const field = what === 'added' || what === 'died' ? what : talliedAs(what);
    amounts[field] = (amounts[field] ?? 0) + amount;
    this.#queues.set(queue, amounts);
  }

  move(queue: string, from: StoredState, to: StoredState, amount = 1): void {
    this.add(queue, from, -amount);
    this.add(queue, to, amount);
    if (to === 'dead') this.add(queue, 'died', amount);
  }

  async save(store: Store, session?: ClientSession): Promise<void> {
    for (const [queue, amounts] of this.#queues) {
      // Transactions that wrote to one document would abort each other.
      if (session) await store.tallies.insertOne({ _id: randomUUID(), queue, amounts }, { session });
      else await increase(store, queue, amounts);
    }
  }
}

export async function increase(store: Store, queue: string, amounts: Amounts): Promise<void> {
  const changes = Object.entries(amounts).filter(([, amount]) => amount !== 0);
  if (changes.length === 0) return;
  const $inc = Object.fromEntries(changes.map(([field, amount]) => [`amounts.${field}`, amount]));
  await store.tallies.updateOne(
    { _id: queue },
    { $inc: { ...$inc, revision: 1 }, $setOnInsert: { queue } },
    { upsert: true, ...UNJOURNALED },
  );
}
