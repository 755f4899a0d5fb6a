import { Alarm, now } from '../../shared/clock.js';
import type { Bound, Room } from '../drivers/driver.js';
import type { Log } from '../runtime/log.js';
import { Serial } from '../runtime/serial.js';
import type { JobStore } from './job-store.js';

/** A store keeps every record at least this long, so that another process can always fetch a result. */
export const MIN_AGE = 60_000;

/** The default of `keep.age` on a store. */
export const USUAL_AGE = 86_400_000;

const TRIM_EVERY = 5000;

/** In memory, jobs that finish within this many milliseconds share one trim. A read does not wait for that. */
const TRIM_AFTER = 10;

/** On a store that history could fill, jobs that finish within this many milliseconds share one trim. */
const MAKE_ROOM_AFTER = 250;

/** Where history does not fit, a record stays only long enough for a caller who is waiting for it. */
const CROWDED_MIN_AGE = 2000;

const MB = 2 ** 20;

/** The option `keep`, with `age` in milliseconds. */
export type Keep = Partial<Record<'count' | 'bytes' | 'age' | 'dead' | 'deadBytes', number>>;

function boundsOf(keep: Keep, durable: boolean): { history: Bound; dead: Bound } {
  const usual = durable
    ? { count: 100_000, bytes: 1024 * MB, age: USUAL_AGE, dead: Infinity, deadBytes: Infinity }
    : { count: 1000, bytes: 64 * MB, age: Infinity, dead: 10_000, deadBytes: 64 * MB };
  const { count, bytes, age, dead, deadBytes } = { ...usual, ...keep };
  const minAge = durable ? MIN_AGE : 0;
  return {
    history: { of: 'history', count, bytes, age, minAge },
    dead: { of: 'dead', count: dead, bytes: deadBytes, age: Infinity, minAge },
  };
}

/** The bound that keeps history within a store's room. A larger `keep.bytes` says that there is more. */
function boundWithin({ count, bytes, guessed }: Room, keep: Keep): Bound {
  const scale = Math.max((keep.bytes ?? 0) / bytes, 1);
  const minAge = guessed ? MIN_AGE : CROWDED_MIN_AGE;
  return { of: 'history', count: Math.ceil(count * scale), bytes: bytes * scale, age: Infinity, minAge };
}

function describe({ count, bytes }: Bound): string {
  const bounds = [
    count < Infinity && `keep.dead allows only ${count}`,
    bytes < Infinity && `keep.deadBytes allows only ${bytes} bytes`,
  ];
  return bounds.filter(Boolean).join(', and ');
}

/** Keeps finished jobs within `keep`: in memory soon after they finish, on a store every few seconds. */
export class Retention {
  readonly #bounds: { history: Bound; dead: Bound };
  readonly #serial = new Serial(() => this.#trim());
  readonly #alarm = new Alarm(() => void this.#serial.request());
  #active = false;
  #behind = false;

  constructor(
    private readonly connection: JobStore,
    private readonly keep: Keep,
    private readonly log: Log,
  ) {
    this.#bounds = boundsOf(keep, connection.durable);
  }

  start(): void {
    this.#active = true;
    if (this.connection.durable) void this.#serial.request();
  }

  stop(): void {
    this.#active = false;
    this.#alarm.clear();
  }

  jobsFinished(): void {
    const { durable, driver } = this.connection;
    if (this.#behind || (durable && !driver.records.room)) return;
    this.#behind = true;
    if (this.#active) this.#alarm.ringBy(now() + (durable ? MAKE_ROOM_AFTER : TRIM_AFTER));
  }

  /** Trims sooner than `jobsFinished` would. In that time, large records could add as much again as `keep.bytes`. */
  hurry(): void {
    if (this.#active) this.#alarm.ringBy(now());
  }

  caughtUp(): Promise<void> {
    return this.#behind ? this.#serial.request() : this.#serial.caughtUp();
  }

  async #trim(): Promise<void> {
    const { connection } = this;
    const { records } = connection.driver;
    const { history, dead } = this.#bounds;
    let removed = 0;
    this.#behind = false;
    try {
      removed = (await records.trim(history)).count;
      if (records.room) removed += (await records.trim(boundWithin(await records.room(), this.keep))).count;
      const evicted = Math.min(dead.count, dead.bytes) < Infinity ? await records.trim(dead) : undefined;
      removed += evicted?.count ?? 0;
      // One of them may have held an order key, which has gone to the next job.
      if (evicted?.count) connection.hints.publish({ kind: 'due', in: 0 });
      for (const id of evicted?.deadIds ?? []) {
        this.log.warn(`Dead letter ${JSON.stringify(id)} was dropped, because ${describe(dead)}.`);
      }
    } catch (error) {
      connection.failed(error);
    }
    if (!this.#active) return;
    // A driver may stop after some thousands, so after a large trim there may be more to delete.
    if (removed >= 1000) this.#alarm.ringBy(now());
    else if (connection.durable || history.age < Infinity)
      this.#alarm.ringBy(now() + Math.min(TRIM_EVERY, Math.max(history.age, 50)));
  }
}
