// What a job's journal holds. Times are epoch milliseconds on the store's clock, and values are encoded text.

/** `step` is for `job.step`, `event` for `job.waitFor`, and `children` for `job.run` and `job.runMany`. */
export type StepKind = 'step' | 'sleep' | 'event' | 'children';

export interface ChildGroup {
  /** The name of their job. */
  readonly job: string;
  /** The id of each is `itemId(id, index)`. */
  readonly id: string;
  readonly count: number;
  /** How many children of the job were known to have ended before these were added. */
  readonly endedBefore: number;
  /** They are known to be stored. */
  readonly added: boolean;
}

/** A step that has ended, or a wait that has begun. A step that is running has none. */
export interface StepEntry {
  readonly type: 'step';
  readonly kind: StepKind;
  readonly name: string;
  /** For an event: how many waits for its name came before. */
  readonly nth?: number | undefined;
  /** It rises as steps begin, and so orders those that share a millisecond. */
  readonly place?: number | undefined;
  readonly state: 'waiting' | 'completed' | 'failed';
  readonly startedAt: number;
  readonly finishedAt?: number | undefined;
  /** When a sleep ends, or the wait for an event times out. */
  readonly until?: number | undefined;
  /** The number of the event that it took. A wait that timed out has none. */
  readonly event?: number | undefined;
  readonly children?: ChildGroup | undefined;
  /** A failure is stored later than it is given to the job. This is the key of the last completed step before it. */
  readonly after?: string | undefined;
  /**
   * The result, the event's value, or if it `failed` the error. For children that have all ended it is the JSON of their
   * `ChildOutcome`s. Those are still `waiting` if one has failed and the job has not gone past that.
   */
  readonly value: string;
}

/** A child's result, or its error. */
export type ChildOutcome = string | { error: string };

export interface CheckpointEntry {
  readonly type: 'checkpoint';
  readonly at: number;
  /** For each event name: how many waits for it had ended. */
  readonly waits: readonly (readonly [name: string, count: number])[];
  readonly value: string;
}

/** A call of `job.add` or `job.addMany` in a step that has not been stored. Its value is the JSON of the answer. */
export interface AddEntry {
  readonly type: 'add';
  readonly step: string;
  readonly call: string;
  readonly value: string;
}

/** For a job that `onDuplicate: 'rerun'` can give new data: which data the other entries belong to. */
export interface OriginEntry {
  readonly type: 'origin';
  readonly stamp: string;
  /** The JSON of the numbers of the events that earlier runs took. */
  readonly value: string;
}

export type Entry = StepEntry | CheckpointEntry | AddEntry | OriginEntry;

/** An event that was sent to a job. */
export interface SentEvent {
  readonly number: number;
  readonly name: string;
  readonly sentAt: number;
  readonly value: string;
}

export const stepKey = (kind: StepKind, name: string, nth = 0): string => `${kind} ${nth} ${name}`;

export const addKey = (call: string): string => `add ${call}`;

/** An entry replaces the earlier one with the same key. */
export function keyOfEntry(entry: Entry): string {
  if (entry.type === 'step') return stepKey(entry.kind, entry.name, entry.nth);
  return entry.type === 'add' ? addKey(entry.call) : entry.type;
}

/** The id of one item of a call that adds many jobs under one id. */
export const itemId = (id: string, index: number): string => `${id}:${index}`;

export const childIds = ({ id, count }: ChildGroup): string[] =>
  Array.from({ length: count }, (_, index) => itemId(id, index));

/** The numbers of the events that the job has taken. */
export function takenEvents(entries: Iterable<Entry>): number[] {
  return [...entries].flatMap((entry): number[] => {
    if (entry.type === 'origin') return JSON.parse(entry.value);
    return entry.type === 'step' && entry.event ? [entry.event] : [];
  });
}
