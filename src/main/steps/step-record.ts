import { decode } from '../../shared/codec/decode.js';
import type { Types } from '../../shared/codec/types.js';
import { decodeError } from '../../shared/failure.js';
import {
  type CheckpointEntry,
  type SentEvent,
  type StepEntry,
  takenEvents,
} from '../../shared/steps/entries.js';
import { isFailure, outcomesIn } from '../../shared/steps/waits.js';
import { demand } from '../drivers/features.js';
import { connectionOf } from '../records/part.js';
import { retryTransient } from '../runtime/retry-transient.js';
import type { JobStore } from '../store/job-store.js';
import type { JournalStore } from '../store/journal-store.js';
import { currentOf, JournalReader } from '../store/journal-text.js';

/** A step that has ended, or a wait that has begun. Times are epoch milliseconds. */
export interface StepRecord {
  /** `step` is for `job.step`, `event` for `job.waitFor`, and `children` for `job.run` and `job.runMany`. */
  kind: 'step' | 'sleep' | 'event' | 'children';
  name: string;
  state: 'waiting' | 'completed' | 'failed';
  startedAt: number;
  finishedAt?: number;
  /** When a sleep ends, or the wait for an event times out. */
  until?: number;
  /** Set if the wait for an event ended without one. */
  timedOut?: boolean;
  /** A step's result, or an event's value. The results of children are in their own records. */
  value?: unknown;
  error?: Error;
  /** The name of their job, and how many they are. */
  children?: { job: string; count: number };
}

/** What `mill.steps` resolves to. */
export interface JobSteps {
  /** In the order in which they began. */
  steps: StepRecord[];
  checkpoint: { value: unknown; at: number } | undefined;
  /** The events that no wait has taken, in the order of sending. */
  unread: { name: string; value: unknown; sentAt: number }[];
}

/** Children of which one has failed are stored as `waiting`, so that a retry can go on with them. */
export const stateOfStep = ({ state, finishedAt }: StepEntry): StepRecord['state'] =>
  state === 'waiting' && finishedAt !== undefined ? 'failed' : state;

export function toStepRecord(entry: StepEntry, types: Types): StepRecord {
  const { kind, name, startedAt, finishedAt, until, children, value } = entry;
  const step: StepRecord = { kind, name, state: stateOfStep(entry), startedAt };
  if (finishedAt !== undefined) step.finishedAt = finishedAt;
  if (until !== undefined) step.until = until;
  if (children) step.children = { job: children.job, count: children.count };
  if (step.state === 'failed') {
    const error = entry.state === 'failed' ? value : outcomesIn(entry).find(isFailure)?.error;
    if (error) step.error = decodeError(error);
  } else if (step.state === 'completed' && kind === 'event' && !entry.event) step.timedOut = true;
  else if (value && kind !== 'children') step.value = decode(value, true, types.lenient);
  return step;
}

export const byPlace = (a: StepEntry, b: StepEntry): number => (a.place ?? 0) - (b.place ?? 0);

/** As `JobSteps`, with the values still encoded, so that a reader decodes only those that it wants. */
export interface StoredSteps {
  readonly job: string;
  readonly steps: StepEntry[];
  readonly checkpoint: CheckpointEntry | undefined;
  readonly unread: SentEvent[];
}

export function toJobSteps({ steps, checkpoint, unread }: StoredSteps, types: Types): JobSteps {
  const decoded = ({ value }: { value: string }) => decode(value, true, types.lenient);
  return {
    steps: steps.map((entry) => toStepRecord(entry, types)),
    checkpoint: checkpoint && { value: decoded(checkpoint), at: checkpoint.at },
    unread: unread.map((event) => ({ name: event.name, value: decoded(event), sentAt: event.sentAt })),
  };
}

export async function readSteps(
  connections: readonly (JobStore & { readonly journals: JournalStore })[],
  id: string,
): Promise<StoredSteps | undefined> {
  const connection = await connectionOf(connections, id);
  const { driver, journals } = connection;
  demand(driver.traits, 'records', "Reading a job's steps");
  await connection.synced();
  const [job, journal] = await Promise.all([
    retryTransient(() => journals.lookUp(id)),
    driver.journals ? journals.read(new JournalReader(id)) : { entries: [], events: [] },
  ]);
  if (!job) return undefined;
  const entries = Array.from(currentOf(journal.entries).values(), ({ entry }) => entry);
  const taken = new Set(takenEvents(entries));
  return {
    job: job.name,
    steps: entries
      .filter((entry) => entry.type === 'step')
      .sort((a, b) => a.startedAt - b.startedAt || byPlace(a, b)),
    checkpoint: entries.find((entry) => entry.type === 'checkpoint'),
    unread: journal.events.filter(({ number }) => !taken.has(number)),
  };
}
