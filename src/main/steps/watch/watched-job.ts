import { sizeOf } from '../../../shared/codec/payload.js';
import type { Types } from '../../../shared/codec/types.js';
import { ResultGoneError } from '../../../shared/errors.js';
import { isFinal, isLeased, type StoredJob } from '../../drivers/stored-job.js';
import { historyOf, STATE_OF, type Standing, toRecord } from '../../store/record.js';
import { KEPT } from './unread.js';
import type { Sighting, Watcher } from './watcher.js';

/** What a brief record shows of a change. */
const outlineOf = (job: StoredJob): string =>
  [job.state, job.addedAt, job.dueAt, job.attempts, job.lost, job.startedAt, job.finishedAt].join();

/** What the watchers of one job share. */
export class WatchedJob {
  readonly watchers = new Set<Watcher>();
  /** Oldest first. They are passed on once the journal has been read after them, so that no step comes too late. */
  readonly sightings: Sighting[] = [];
  /** Rises when this process moves the job, which makes a read that is under way stale. */
  moves = 0;
  mayHaveNewSteps = false;
  /** About the bytes of its whole record, once that has been read. */
  size: number | undefined;
  isGone = false;
  /** Of its last whole record, unless it was leased. */
  #outline: string | undefined;
  #isSuspended = false;
  #stamp: string | undefined;
  #addedAt: number | undefined;

  constructor(
    readonly id: string,
    private readonly types: Types,
  ) {}

  get hasNewcomer(): boolean {
    for (const watcher of this.watchers) if (!watcher.hasBegun) return true;
    return false;
  }

  /** Whether a brief record can show that nothing has changed. */
  get isAtRest(): boolean {
    return this.#outline !== undefined && !this.hasNewcomer;
  }

  /** Takes its brief record, and returns whether that is as it was. */
  foundUnchanged(brief: StoredJob | undefined): boolean {
    // A job may run between two polls, and be suspended until the same time again. Only its journal shows that.
    this.mayHaveNewSteps ||= this.#isSuspended;
    return brief !== undefined && outlineOf(brief) === this.#outline;
  }

  /** Its journal has grown. Returns whether that calls for another look, since its record has not shown it. */
  hasRunUnseen(): boolean {
    if (this.sightings.length > 0) return false;
    this.#outline = undefined;
    return true;
  }

  /** Takes its whole record, as the store gave it. */
  found(job: StoredJob | undefined): void {
    // A later job may have the same id.
    this.isGone = !job || job.addedAt !== (this.#addedAt ?? job.addedAt);
    if (!job || this.isGone) return;
    this.see(job, job);
    this.mayHaveNewSteps = true;
    this.size = sizeOf(job.data) + job.trail.length;
    if (!isLeased(job.state)) this.#outline = outlineOf(job);
  }

  see(job: StoredJob, standing: Standing): void {
    const { state, startedAt, finishedAt, result, error, dueAt } = standing;
    const history = historyOf(standing);
    const runs = history.forgotten + history.attempts.length;
    const stamp = JSON.stringify([STATE_OF[state], runs, state === 'delayed' && history.waitingFor]);
    const record =
      stamp !== this.#stamp || this.hasNewcomer
        ? toRecord(job, this.types, { state, startedAt, finishedAt, result, error, dueAt, trail: history })
        : undefined;
    this.#stamp = stamp;
    this.#isSuspended = state === 'delayed' && history.waitingFor !== undefined;
    this.#addedAt = job.addedAt;
    this.#outline = undefined;
    this.mayHaveNewSteps ||= record !== undefined;
    const last = this.sightings.at(-1);
    if (last && !record) last.history = history;
    else if (this.sightings.push({ stamp, isFinal: isFinal(state), record, history }) > KEPT.state)
      this.sightings.shift();
  }

  /** Returns a function that tells the present watchers of what has been seen so far. */
  prepareTelling(): () => void {
    const [watchers, sightings, { isGone }] = [[...this.watchers], [...this.sightings], this];
    return () => {
      for (const sighting of sightings) {
        if (this.sightings[0] === sighting) this.sightings.shift();
        // A newcomer begins with the present, and not with what the others have yet to hear.
        const isLatest = sighting === sightings.at(-1);
        for (const watcher of watchers) if (watcher.hasBegun || isLatest) watcher.see(sighting);
      }
      if (!isGone) return;
      const message = `There is no record of job "${this.id}". It was removed, is older than "keep" allows, or never was.`;
      for (const watcher of watchers) watcher.fail(new ResultGoneError(message));
      this.isGone = false;
      this.#addedAt = undefined;
    };
  }
}
