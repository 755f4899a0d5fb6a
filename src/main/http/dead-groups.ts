import { createHash } from 'node:crypto';
import { decodeError } from '../../shared/failure.js';
import type { StoredJob } from '../drivers/stored-job.js';
import type { Presenter } from './presenter.js';
import type { DeadGroup, WireError } from './wire.js';

/** What differs between two failures of one kind: an email address, or a word with a digit in it. */
const isParticular = /[\d@]/;
const WORD = /[\w.@+-]+/g;

/** The status tells one failure of a request from another, so it is no particular. */
const STATUS = /(?<=\b(?:HTTP|status|status code|code|answered|with):? )[1-5]\d\d\b/i;

/** Sorts dead letters by job and kind of error. */
export class DeadGroups {
  readonly #groups = new Map<string, DeadGroup>();
  /** Failures of one kind come in runs, and often with the very same error. */
  #last: { name: string; text: string; id: string; error: WireError } | undefined;

  constructor(private readonly presenter: Presenter) {}

  /** The largest first. */
  get all(): DeadGroup[] {
    return [...this.#groups.values()].sort((a, b) => b.count - a.count);
  }

  /** The same in every process, so that one can list groups and another retry them. */
  idOf(job: StoredJob): string {
    return this.#classify(job).id;
  }

  /** Jobs come newest first. */
  add(job: StoredJob): void {
    const { id, error } = this.#classify(job);
    const { name, queue, finishedAt } = job;
    const group = this.#groups.get(id) ?? {
      id,
      name,
      queues: [],
      count: 0,
      error,
      newestId: job.id,
      firstAt: finishedAt,
      lastAt: finishedAt,
    };
    this.#groups.set(id, group);
    group.count++;
    group.firstAt = Math.min(group.firstAt, finishedAt);
    group.lastAt = Math.max(group.lastAt, finishedAt);
    if (!group.queues.includes(queue)) group.queues.push(queue);
  }

  #classify({ name, error: text }: StoredJob) {
    if (this.#last?.text === text && this.#last.name === name) return this.#last;
    const error = this.presenter.error(decodeError(text), name);
    const pattern = error.message.replace(WORD, (word) => (isParticular.test(word) ? '#' : word));
    const kind = JSON.stringify([name, error.name, error.code, STATUS.exec(error.message)?.[0], pattern]);
    this.#last = { name, text, error, id: createHash('sha256').update(kind).digest('hex').slice(0, 16) };
    return this.#last;
  }
}
