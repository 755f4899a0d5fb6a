import { now } from '../../shared/clock.js';
import { formatDuration } from '../../shared/duration.js';
import { has } from '../drivers/features.js';
import { hasExpired, isFinal, isLeased, type StoredJob } from '../drivers/stored-job.js';
import { anId } from '../records/part.js';
import { policyOf } from '../runtime/policy.js';
import { isTransient } from '../runtime/retry-transient.js';
import { explainOrdered } from './explain-ordered.js';
import { explainWaiting } from './explain-waiting.js';
import type { Explanation } from './explanation.js';
import { type Crew, type Member, silenceOf } from './forecast/crew.js';
import { lackOfWorker } from './forecast/stall.js';
import { reachOf } from './reach.js';
import type { StoreWatch } from './store-watch.js';
import { suspensionOf } from './suspension.js';
import { because, quoted, several } from './words.js';
import { MOST_LISTED } from './workload.js';

export async function explain(watches: readonly StoreWatch[], id: string): Promise<Explanation> {
  anId(id);
  // A broker without records throws when asked for a job, so it is asked last.
  const keepsRecords = ({ store }: StoreWatch) => Number(has(store.driver.traits, 'records'));
  let outage: unknown;
  for (const watch of watches.toSorted((a, b) => keepsRecords(b) - keepsRecords(a))) {
    const read = async () => {
      const [job] = await watch.store.driver.records.get([id]);
      return job && explainInTime(watch, job);
    };
    const explanation = await reachOf(watch.store)
      .read(read)
      .catch((error) => {
        if (!isTransient(error)) throw error;
        outage ??= error;
      });
    if (explanation) return explanation;
  }
  if (outage) throw outage;
  return { reason: 'unknown', message: `There is no record of job ${quoted(id)}.` };
}

/** A job that has `expiresAt` is promised no start after it. */
async function explainInTime(watch: StoreWatch, job: StoredJob): Promise<Explanation> {
  if (hasExpired(job)) return because(job, 'expired', 'did not start in time, and has expired');
  if (!job.expiresAt || isFinal(job.state) || job.state === 'running') return explainJob(watch, job);
  const left = Math.ceil(job.expiresAt - watch.store.time.toEpoch(now()));
  if (left <= 0 && !isLeased(job.state))
    return because(
      job,
      'expired',
      'did not start in time, and has expired. A worker will mark it as cancelled',
    );
  const { startsAt, ...why } = await explainJob(watch, job);
  if (why.reason === 'running' || left <= 0) return why;
  const message = `${why.message} It expires in ${formatDuration(left)} unless it has started.`;
  return { ...why, message, ...(startsAt !== undefined && startsAt <= Date.now() + left && { startsAt }) };
}

async function explainJob(watch: StoreWatch, job: StoredJob): Promise<Explanation> {
  switch (job.state) {
    case 'completed':
      return because(job, 'completed', 'has completed');
    case 'cancelled':
      return because(job, 'cancelled', 'was cancelled');
    case 'failed':
      return because(job, 'dead', 'has failed, and its caller got the error');
    case 'dead':
      return because(job, 'dead', `is a dead letter after ${several(job.attempts, 'attempt')}`);
    case 'blocked':
      if (job.ordered) return explainOrdered(watch.store, job);
      return because(job, 'children', 'is waiting for the jobs that it follows to finish');
    case 'running':
      return explainRunning((await watch.situation()).crew, job, watch.store.durable);
  }
  const time = watch.store.time.toEpoch(now());
  const suspension = suspensionOf(job, time);
  if (suspension) {
    const { predicate, ...more } = suspension;
    return because(job, 'suspended', predicate, more);
  }
  const until = Math.round(job.dueAt);
  const left = until - time;
  // Only a worker makes a job that is due a waiting one, so without any it stays as it is.
  if (job.state === 'delayed' && left > 0 && policyOf(job.options, {}).debounced) {
    const unless = `unless another add with the key ${quoted(job.key)} puts it off`;
    return because(job, 'debounce', `is debounced, and is due in ${formatDuration(left)} ${unless}`, {
      until,
    });
  }
  if (job.state === 'delayed' && left > 0)
    return because(job, 'delayed', `is delayed, and is due in ${formatDuration(left)}`, { until });
  if (job.state === 'retrying' && left > 0) {
    const next = `attempt ${job.attempts + 1} is due in ${formatDuration(left)}`;
    return because(job, 'backoff', `is backing off, and ${next}`, { until });
  }
  const situation = await watch.situation();
  if (situation.crew.all.some((member) => lists(member, job)) && job.state === 'claimed')
    return explainRunning(situation.crew, job, watch.store.durable);
  return explainWaiting(watch, situation, job);
}

const lists = ({ workload }: Member, { id }: StoredJob): boolean =>
  workload?.running.some((job) => job.id === id) ?? false;

/** A store says that a job is running until a live worker takes back its lease. */
function explainRunning(crew: Crew, job: StoredJob, durable: boolean): Explanation {
  const able = crew.able(job.queue, job.name, crew.all);
  const mayHaveIt = ({ workload }: Member) =>
    !workload || workload.at <= job.startedAt || workload.running.length === MOST_LISTED;
  const listing = able.filter((member) => lists(member, job));
  const silences = (listing.length > 0 ? listing : able.filter(mayHaveIt)).map((each) =>
    silenceOf(each, crew.time),
  );
  const isLost = durable && (able.length === 0 || (silences.length > 0 && !silences.includes(0)));
  if (!isLost) return because(job, 'running', `is running, on attempt ${job.attempts + 1}`);
  const fate =
    able.length > 0 ? `has not been heard from for ${formatDuration(Math.min(...silences))}` : 'is gone';
  const next = lackOfWorker(crew, job.queue, job.name) ? 'a worker for it starts' : 'its lease has run out';
  return because(job, 'worker-lost', `was running, but its worker ${fate}. It runs again once ${next}`);
}
