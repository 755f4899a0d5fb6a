import { formatDuration } from '../../shared/duration.js';
import { JobCancelledError, JobTimeoutError } from '../../shared/errors.js';
import { LONGEST_VALIDATION } from '../../shared/schema.js';
import { Countdown } from '../runtime/countdown.js';
import type { ClaimedJob } from './claimed-job.js';
import { State } from './states.js';

/** Bounds the wait for what an unstarted job's schema has yet to give, since other jobs may wait behind it. */
export function inTime<T>(job: ClaimedJob, pending: Promise<T | Error>): Promise<T | Error> {
  const { name } = job.job;
  const limit = Math.min(job.policy.timeout, LONGEST_VALIDATION);
  return new Promise((resolve) => {
    const end = (answer: T | Error) => {
      countdown.clear();
      stopWatching();
      resolve(answer);
    };
    const countdown = new Countdown(() => {
      const cause = `its schema did not answer within ${formatDuration(limit)}`;
      end(new JobTimeoutError(`Job "${name}" timed out unstarted: ${cause}.`));
    });
    const stopWatching = job.when(
      () => job.state === State.Done,
      () => end(new JobCancelledError(`Job "${name}" has left this process.`)),
    );
    countdown.start(limit);
    void pending.then(end);
  });
}
