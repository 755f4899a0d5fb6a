import { aName } from '../../shared/checks.js';
import { now } from '../../shared/clock.js';
import type { Types } from '../../shared/codec/types.js';
import { InvalidDataError, JobFinishedError, QueueFullError, ResultGoneError } from '../../shared/errors.js';
import { snapshotText } from '../../shared/snapshot.js';
import { MAX_EVENT_BYTES, MAX_UNREAD_EVENTS } from '../../shared/steps/limits.js';
import { demandJournals } from '../drivers/features.js';
import type { Intake } from '../store/intake.js';
import type { JobStore } from '../store/job-store.js';
import type { JournalStore } from '../store/journal-store.js';
import { textOfEvent } from '../store/journal-text.js';

export interface SendingStore extends JobStore {
  readonly intake: Pick<Intake, 'flushed'>;
  readonly journals: JournalStore;
}

/** An event, as it was at the call. */
export interface Sending {
  readonly name: string;
  readonly value: string;
}

export function sendingOf(given: unknown, value: unknown, types: Types): Sending {
  const name = aName(given, 'The name of an event');
  const subject = `Event "${name}" got a value`;
  const text = snapshotText(value, types, 'value', subject);
  const bytes = Buffer.byteLength(text);
  if (bytes <= MAX_EVENT_BYTES) return { name, value: text };
  throw new InvalidDataError(
    `${subject} of ${bytes} bytes, and the most is ${MAX_EVENT_BYTES}. Store it elsewhere, and send its address.`,
  );
}

export async function send(connection: SendingStore, id: string, event: Sending): Promise<void> {
  const { driver, intake, journals, hints, time } = connection;
  demandJournals(driver, 'Sending an event');
  await intake.flushed();
  const text = textOfEvent({ ...event, sentAt: time.toEpoch(now()) });
  const answer = await journals.post({ id, key: crypto.randomUUID(), text });
  const refused = `Event "${event.name}" was not sent`;
  if (answer === 'unknown') throw new ResultGoneError(`${refused}: there is no record of job "${id}".`);
  if (answer === 'finished') throw new JobFinishedError(`${refused}: job "${id}" has finished.`);
  if (answer === 'full')
    throw new QueueFullError(
      `${refused}: job "${id}" has ${MAX_UNREAD_EVENTS} that it has not read, which is the most.`,
    );
  hints.publish({ kind: 'due', in: 0 });
}
