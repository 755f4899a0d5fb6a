import type { JobSummary } from '../../main/http/wire.js';
import { now } from '../api/live.js';
import { clip } from '../format.js';
import { Icon } from '../parts/icon.js';
import { Moment } from '../parts/marks.js';

type Wait = NonNullable<JobSummary['waitingFor']>[number];

const NOUNS = { sleep: 'the sleep', event: 'the event', children: 'the children' };

const phraseOf = ({ kind, name }: Wait): string => `${NOUNS[kind]} "${clip(name, 80)}"`;

/** Once its sleep or timeout is over, a job waits only for a worker. */
export const isSuspended = ({ waitingFor, dueAt = Infinity }: JobSummary): boolean =>
  waitingFor !== undefined && dueAt > now();

/** For a row of a list: `Waits for the event "approved" and more`. */
export const WaitsInBrief = ({ job, job: { waitingFor = [] } }: { job: JobSummary }) =>
  isSuspended(job) &&
  waitingFor[0] && (
    <small class="waits delayed">
      Waits for {phraseOf(waitingFor[0])}
      {waitingFor.length > 1 && ' and more'}
    </small>
  );

interface Props {
  job: JobSummary;
  /** Left out if nothing may be sent. */
  onSend?(name: string): void;
}

/** What a suspended job waits for. */
export function Waits({ job: { waitingFor = [], dueAt }, onSend }: Props) {
  const events = new Set(waitingFor.flatMap(({ kind, name }) => (kind === 'event' ? name : [])));
  return (
    <section class="notice" aria-label="Waits">
      <Icon name="clock" />
      <p>
        <strong>It is suspended.</strong> It waits for {waitingFor.map(phraseOf).join(', ')}.
        {dueAt !== undefined && (
          <small>
            Its next sleep or timeout ends <Moment time={dueAt} />
          </small>
        )}
      </p>
      {onSend &&
        [...events].map((name) => (
          <button key={name} type="button" onClick={() => onSend(name)}>
            Send "{clip(name, 24)}"
          </button>
        ))}
    </section>
  );
}
