import { PermanentError } from '../errors.js';
import type { Link } from '../job/link.js';
import { millTime } from '../job/mill-clock.js';
import {
  type CheckpointEntry,
  type Entry,
  keyOfEntry,
  type StepEntry,
  type StepKind,
  takenEvents,
} from './entries.js';
import { MAX_CHILDREN, MAX_STEPS, MAX_STORED_BYTES } from './limits.js';
import type { Changes, Opened } from './protocol.js';

/** About what an entry takes beside its value. */
const OVERHEAD = 200;

const bytesOf = (entry: Entry | undefined): number => (entry ? OVERHEAD + Buffer.byteLength(entry.value) : 0);

const childrenOf = (entry: Entry | undefined): number =>
  entry?.type === 'step' ? (entry.children?.count ?? 0) : 0;

/** A job's journal where its code runs: what is stored, and whether more may be. */
export class Journal {
  /** The numbers of the events that waits have taken. */
  readonly taken: Set<number>;
  /** The mill is closing, and wants the job back. */
  isClosing = false;
  /** A call to the mill has failed, so it is not known what is stored. The attempt ends with this. */
  fault: { error: unknown } | undefined;
  readonly #entries = new Map<string, Entry>();
  /** By key, where each step stands among the others. */
  readonly #order = new Map<string, number>();
  #lastOrder = 0;
  #origin: number;
  #steps = 0;
  #children = 0;
  #bytes = 0;

  constructor(
    private readonly link: Link,
    opened: Opened,
  ) {
    this.#origin = opened.origin;
    this.taken = new Set(takenEvents(opened.entries));
    for (const entry of opened.entries) {
      this.#set(keyOfEntry(entry), entry);
      this.#bytes += bytesOf(entry);
      this.#children += childrenOf(entry);
      if (entry.type === 'step') this.#steps++;
    }
  }

  /** The store's time, never ahead of it by much. */
  get now(): number {
    return Math.floor(this.#origin + millTime());
  }

  set now(time: number) {
    this.#origin = Math.max(this.#origin, time - millTime());
  }

  get entries(): Iterable<Entry> {
    return this.#entries.values();
  }

  get checkpoint(): CheckpointEntry | undefined {
    return this.#entries.get('checkpoint') as CheckpointEntry | undefined;
  }

  get(key: string): Entry | undefined {
    return this.#entries.get(key);
  }

  step(key: string): StepEntry | undefined {
    return this.#entries.get(key) as StepEntry | undefined;
  }

  /** A step that has no entry comes after all that have. */
  orderOf(key: string): number {
    return this.#order.get(key) ?? ++this.#lastOrder;
  }

  /** Counts a step that has no entry yet, before it does anything, and returns its number. */
  admitStep(kind: StepKind, name: string): number {
    if (this.#steps++ < MAX_STEPS) return this.#steps;
    throw new PermanentError(
      `Job "${this.link.name}" has ${MAX_STEPS} steps, which is the most, and "${name}" would be one more. ` +
        (kind === 'step'
          ? 'In a loop, use job.checkpoint in place of a step for each item.'
          : 'A loop of steps can use job.checkpoint. A loop that waits must end, and add a job to go on in its place.'),
    );
  }

  /** Resolves once the changes are stored. It throws at once, and changes nothing, for what is past a limit. */
  save(entries: readonly Entry[], drop: readonly string[] = []): Promise<void> {
    const keys = entries.map(keyOfEntry);
    let [bytes, children] = [this.#bytes, this.#children];
    for (const key of drop) bytes -= bytesOf(this.get(key));
    entries.forEach((entry, index) => {
      const replaced = this.get(keys[index] as string);
      bytes += bytesOf(entry) - bytesOf(replaced);
      children += childrenOf(entry) - childrenOf(replaced);
    });
    this.#checkRoom(bytes, children);
    this.#bytes = bytes;
    this.#children = children;
    for (const key of drop) this.#entries.delete(key);
    entries.forEach((entry, index) => void this.#set(keys[index] as string, entry));
    const changes: Changes = { entries, drop, taken: this.taken.size };
    return this.call<boolean>('saveSteps', changes).then((isClosing) => {
      this.isClosing ||= isClosing;
    });
  }

  /** A call whose failure is the attempt's, even if the job catches it. */
  call<Answer>(method: string, argument: unknown): Promise<Answer> {
    if (this.fault) return Promise.reject(this.fault.error);
    return this.link.call<Answer>(method, argument).catch((error) => {
      this.fault ??= { error };
      throw error;
    });
  }

  #checkRoom(bytes: number, children: number): void {
    const job = `Job "${this.link.name}"`;
    if (children > MAX_CHILDREN) {
      throw new PermanentError(
        `${job} would have ${children} children, and the most is ${MAX_CHILDREN}. Give each child more items, or children of its own.`,
      );
    }
    if (bytes > MAX_STORED_BYTES) {
      throw new PermanentError(
        `${job} would have ${bytes} bytes in its steps, and the most is ${MAX_STORED_BYTES}. ` +
          'Store large values elsewhere and return their address. In a loop, use job.checkpoint, which keeps only its last value.',
      );
    }
  }

  #set(key: string, entry: Entry): void {
    this.#entries.set(key, entry);
    if (entry.type === 'step') this.#order.set(key, this.#placeOf(entry));
  }

  /** Failures that follow the same step lie between that and the next, in the order of their storing. */
  #placeOf({ state, after = '' }: StepEntry): number {
    const order = ++this.#lastOrder;
    return state === 'failed' ? (this.#order.get(after) ?? 0) + order / 2 ** 24 : order;
  }
}
