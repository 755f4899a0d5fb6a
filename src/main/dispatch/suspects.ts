import { now } from '../../shared/clock.js';
import { WorkerCrashedError } from '../../shared/errors.js';
import type { Attempt } from './attempt.js';
import type { Supervisor } from './supervisor.js';
import { handedBack } from './verdict.js';

/** A job that has lost this many leases may be what kills its processes. */
const SUSPECT_AFTER = 2;

/** A suspect whose process dies this many more times, with no other suspect running, is the culprit. */
const MAX_TRIALS = 3;

/** How long a suspect is put off when another one is on trial for longer than a heartbeat. */
const POSTPONEMENT = 1000;

export const isSuspect = ({ job }: Attempt): boolean => job.lost >= SUSPECT_AFTER;

/**
 * Runs suspects one at a time. Each start is written down first and struck out when the attempt ends, so a
 * crash counts against that job alone, and not against those that were merely claimed beside it.
 */
export class Suspects {
  #onTrial: Attempt | undefined;
  #waiting: Attempt[] = [];

  constructor(private readonly supervisor: Supervisor) {}

  add(attempt: Attempt): void {
    const { name, lost } = attempt.job;
    if (attempt.trail.trials >= MAX_TRIALS) {
      attempt.trail.trials = 0;
      const error = new WorkerCrashedError(
        `Job "${name}" was given up: its process died ${lost} times holding it.`,
      );
      this.supervisor.fail(attempt, error, now(), { kind: 'give up' });
    } else this.#waiting.push(attempt);
    this.advance();
  }

  /** Puts the next suspect on trial, if the last one is done. */
  advance(): void {
    while (
      this.#waiting.length > 0 &&
      (!this.#onTrial || (this.#onTrial.phase === 'over' && !this.#onTrial.lane))
    ) {
      this.#onTrial = this.#waiting.shift();
      if (this.#onTrial?.phase === 'waiting') void this.#try(this.#onTrial);
    }
  }

  async #try(attempt: Attempt): Promise<void> {
    const { connection, queue } = attempt.feed;
    attempt.onTrial = true;
    // Until the last suspect's outcome is stored, a crash would count against that one too.
    await connection.settler.flushed();
    attempt.hasNews = true;
    const recorded = await connection.leases.renew([attempt]);
    if (!recorded || !connection.works(queue)) this.supervisor.handBack(attempt);
    else if (attempt.phase === 'waiting') attempt.feed.merge([attempt]);
    this.supervisor.wake();
  }

  /** A resident job may never end, so its trial does, if it has run since before a reading of `now`. */
  acquitResident(startedBefore: number): void {
    const attempt = this.#onTrial;
    if (!attempt?.policy.resident || attempt.phase !== 'running' || attempt.startedAt > startedBefore) return;
    attempt.onTrial = false;
    attempt.trail.trials = 0;
    attempt.hasNews = true;
    this.#onTrial = undefined;
    this.supervisor.wake();
  }

  /** Lets other processes try the suspects that have waited here since before a reading of `now`. */
  postpone(claimedBefore: number): void {
    const stale = this.#waiting.findLastIndex(({ claimedAt }) => claimedAt < claimedBefore) + 1;
    for (const attempt of this.#waiting.splice(0, stale)) {
      this.supervisor.handBack(attempt, handedBack(attempt, attempt.job.group, POSTPONEMENT));
    }
  }
}
