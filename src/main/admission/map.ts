import { types } from 'node:util';
import { refuse } from '../../shared/checks.js';
import { now } from '../../shared/clock.js';
import { decode } from '../../shared/codec/decode.js';
import { type Payload, sizeOf } from '../../shared/codec/payload.js';
import { JobCancelledError } from '../../shared/errors.js';
import { toError } from '../../shared/failure.js';
import type { JobTarget } from '../../shared/job-target.js';
import { Latch } from '../runtime/latch.js';
import type { Runtime } from '../runtime/runtime.js';
import { type Admission, AWAITED } from './admission.js';
import { aMapCall } from './call-checks.js';
import { Run } from './calls.js';
import type { Plan } from './plan.js';

/** How far `map` reads ahead of its consumer. It goes past the first bound only while results come quickly. */
const [FIRST_WINDOW, MAX_WINDOW, MAX_BYTES] = [128, 4096, 64 * 2 ** 20];
const QUICKLY = 100;

const ignore = () => {};

interface MapHost {
  readonly runtime: Runtime;
  readonly admission: Admission;
  /** How many jobs of a name this process's pool can run at once, or 1 if it has none. */
  capacityFor(name: string): number;
  /** How many jobs of this name one call serves. */
  batchSizeOf(name: string): number;
}

/** One item, from the source until the consumer has taken its result. */
class Item extends Run {
  readonly patient = true;
  size = 0;
  stored = false;
  outcome: { error: Error | undefined; result: Payload; isLast: boolean } | undefined;

  constructor(
    plan: Plan,
    private readonly mapping: Mapping,
  ) {
    super(plan, ignore);
  }

  get withdrawn(): boolean {
    return this.mapping.over;
  }

  override accepted(existing: string | undefined): void {
    super.accepted(existing);
    this.stored = true;
    if (this.mapping.over) void this.mapping.cancel([this]);
  }

  override finish(error: Error | undefined, result: Payload, isLast = false): boolean {
    this.outcome = { error, result, isLast };
    this.mapping.finished(this, sizeOf(result));
    return true;
  }
}

/** One call of `map`: it reads the source while there is room, and gives out results in order. */
export class Mapping {
  over = false;
  #items: Item[] = [];
  #next = 0;
  #bytes = 0;
  readonly #capacity: number;
  #window: number;
  #lap = { taken: 0, since: now() };
  /** `undefined` while the source has more. */
  #end: { error?: Error } | undefined;
  readonly #room = new Latch();
  readonly #news = new Latch();

  constructor(
    private readonly host: MapHost,
    private readonly plan: Plan,
    private readonly signal: AbortSignal | undefined,
    /** The mill's maps that listen to a signal. One whose consumer never returns would hold on to the mill. */
    private readonly listening: Set<Mapping>,
  ) {
    this.#capacity = host.capacityFor(plan.name);
    this.#window = Math.max(FIRST_WINDOW, 2 * this.#capacity * host.batchSizeOf(plan.name));
  }

  async *results(source: Iterator<unknown> | AsyncIterator<unknown>): AsyncGenerator<unknown> {
    const { signal } = this;
    if (!signal?.aborted) void this.#read(source);
    if (signal) this.listening.add(this);
    signal?.addEventListener('abort', this.#abort);
    try {
      for (;;) {
        if (signal?.aborted) throw new JobCancelledError('The map was cancelled.', { cause: signal.reason });
        const item = this.#items[this.#next];
        if (item?.outcome) {
          const { error, result, isLast } = item.outcome;
          if (error) throw error;
          // The item stays in the list for a while, and its result must not.
          item.outcome.result = '';
          this.#take(item);
          yield decode(result, isLast, this.plan.connection.types);
        } else if (!item && this.#end) {
          if (this.#end.error) throw this.#end.error;
          return;
        } else await this.#news.next();
      }
    } finally {
      this.leaveSignal();
      await this.#stop();
    }
  }

  leaveSignal(): void {
    this.signal?.removeEventListener('abort', this.#abort);
    this.listening.delete(this);
  }

  /** The consumer may not be waiting for a result, so the jobs are cancelled here and not when it next asks. */
  readonly #abort = (): void => void this.#stop();

  #stop(): Promise<void> {
    this.over = true;
    this.#room.open();
    this.#news.open();
    return this.cancel(this.#items.slice(this.#next));
  }

  async #read(source: Iterator<unknown> | AsyncIterator<unknown>): Promise<void> {
    try {
      while (!this.over) {
        if (!this.#hasRoom(1)) {
          await this.#room.next();
          continue;
        }
        const reading = source.next();
        const step = 'then' in reading ? await reading : reading;
        if (step.done) return this.#ended({});
        const data = types.isPromise(step.value) ? await step.value : step.value;
        if (!this.over) this.#submit(data);
      }
    } catch (error) {
      this.#ended({ error: toError(error) });
    }
    await Promise.resolve()
      .then(() => source.return?.())
      .catch((error) => this.host.runtime.events.report(toError(error)));
  }

  #submit(data: unknown): void {
    this.host.runtime.assertOpen();
    const item = new Item(this.plan, this);
    this.host.admission.submit(this.plan, data, item);
    item.size = item.jobs ? sizeOf(item.jobs.data) : 0;
    this.#bytes += item.size;
    this.#items.push(item);
  }

  #ended(end: { error?: Error }): void {
    this.#end = end;
    this.#news.open();
  }

  /** Whether the window is less than `share` full. The pool can be kept full, however large the items. */
  #hasRoom(share: number): boolean {
    const ahead = this.#items.length - this.#next;
    return ahead <= this.#capacity || (ahead < this.#window * share && this.#bytes < MAX_BYTES * share);
  }

  finished(item: Item, resultSize: number): void {
    item.size += resultSize;
    this.#bytes += resultSize;
    if (item === this.#items[this.#next]) this.#news.open();
  }

  #take(item: Item): void {
    this.#bytes -= item.size;
    // Dropping the front of the list as soon as it is half of it frees results at little cost.
    if (++this.#next * 2 >= this.#items.length) {
      this.#items = this.#items.slice(this.#next);
      this.#next = 0;
    }
    if (++this.#lap.taken >= this.#window) {
      if (now() - this.#lap.since < QUICKLY)
        this.#window = Math.min(this.#window * 2, Math.max(MAX_WINDOW, this.#window));
      this.#lap = { taken: 0, since: now() };
    }
    if (this.#hasRoom(0.75)) this.#room.open();
  }

  async cancel(items: Item[]): Promise<void> {
    const { connection } = this.plan;
    const ids = items.filter((item) => item.stored && !item.outcome).map(({ id }) => id);
    if (ids.length > 0) await connection.cancellations.cancel(ids).catch((error) => connection.failed(error));
  }
}

export function map(
  host: MapHost,
  listening: Set<Mapping>,
  job: JobTarget,
  items: unknown,
  options: unknown = {},
): AsyncGenerator<unknown> {
  host.runtime.assertOpen();
  const { signal, ...call } = aMapCall(options, 'The options of map');
  return new Mapping(host, host.admission.plan(job, call, AWAITED), signal, listening).results(
    iteratorOf(items),
  );
}

function iteratorOf(items: unknown): Iterator<unknown> | AsyncIterator<unknown> {
  if (typeof items === 'object' && items !== null) {
    if (Symbol.asyncIterator in items) return (items as AsyncIterable<unknown>)[Symbol.asyncIterator]();
    if (Symbol.iterator in items) return (items as Iterable<unknown>)[Symbol.iterator]();
  }
  return refuse('The items of map', 'a list, or any iterable or async iterable', items);
}
