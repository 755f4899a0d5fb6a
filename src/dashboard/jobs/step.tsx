import { useState } from 'preact/hooks';
import type { JobState, WireJob, WireStep, WireSteps } from '../../main/http/wire.js';
import { now } from '../api/live.js';
import { call } from '../api/request.js';
import { useResource } from '../api/resource.js';
import { clip, count, date, duration, relative } from '../format.js';
import { JsonCode } from '../parts/code.js';
import { Loaded } from '../parts/layout.js';
import { Failure } from './failure.js';
import { isUnfinished } from './job-actions.js';

interface Props {
  job: WireJob;
  step: WireSteps['steps'][number];
}

export const endOf = (step: WireStep, job: WireJob): number => step.finishedAt ?? job.finishedAt ?? now();

function outcomeOf({ job, step }: Props): [tone: JobState, text: string] {
  const took = duration(Math.max(endOf(step, job) - step.startedAt, 0));
  if (step.state === 'failed') return ['dead', `failed after ${took}`];
  if (step.timedOut) return ['waiting', `timed out after ${took}`];
  if (step.state === 'completed') return ['completed', took];
  if (!isUnfinished(job)) return ['cancelled', 'did not end'];
  if (step.until === undefined || step.until < now()) return ['delayed', `waiting for ${took}`];
  return ['delayed', `${step.kind === 'sleep' ? 'ends' : 'times out'} ${relative(step.until, now())}`];
}

const kindOf = ({ kind, children }: WireStep): string =>
  children ? `${count(children.count)} × ${clip(children.job, 40)}` : kind === 'step' ? '' : kind;

const Outcome = ({ step: { value, error } }: { step: WireStep }) => (
  <>
    {error && <Failure error={error} isOpen />}
    {value !== undefined && <JsonCode value={value} />}
  </>
);

/** A step that was cut short in the list is read by itself, once. */
function LongOutcome({ job: { id }, step: { name, nth, finishedAt } }: Props) {
  const resource = useResource(
    String(finishedAt),
    (signal) => call('GET /api/jobs/:id/steps', { id, query: { name, from: nth, limit: 1 }, signal }),
    true,
  );
  return <Loaded resource={resource}>{({ steps: [step] }) => step && <Outcome step={step} />}</Loaded>;
}

interface RowProps extends Props {
  /** Where a time is on the axis that the steps share, from 0 to 100. */
  placeOf(time: number): number;
  onOpen(): void;
}

/** A step's bar on the timeline. Opening it shows its result or error. */
export function Step({ job, step, placeOf, onOpen }: RowProps) {
  const [isOpen, setOpen] = useState(false);
  const [tone, outcome] = outcomeOf({ job, step });
  const [start, end] = [placeOf(step.startedAt), placeOf(endOf(step, job))];
  return (
    <li class={tone}>
      <details
        onToggle={({ currentTarget: { open } }) => {
          setOpen(open);
          if (open) onOpen();
        }}
      >
        <summary>
          <span class="name">
            <b>{clip(step.name)}</b> {kindOf(step)}
          </span>
          <span class="track">
            <span style={{ left: `${start}%`, width: `${Math.max(end - start, 0)}%` }} />
          </span>
          <span class="outcome">{outcome}</span>
        </summary>
        {isOpen && (
          <div class="inside">
            <small>
              Began {date(step.startedAt)}
              {step.finishedAt !== undefined && `, ended ${date(step.finishedAt)}`}
            </small>
            {step.clipped ? <LongOutcome job={job} step={step} /> : <Outcome step={step} />}
          </div>
        )}
      </details>
    </li>
  );
}
