import { Alarm, now } from '../../shared/clock.js';
import { digest } from '../../shared/digest.js';
import { InvalidOptionError } from '../../shared/errors.js';
import { codeOf } from '../../shared/failure.js';
import { answerWithin } from '../drivers/deadline.js';
import type { CellChange } from '../drivers/driver.js';
import { Serial } from '../runtime/serial.js';
import type { JobStore } from '../store/job-store.js';
import type { Catalog } from './catalog.js';
import type { Manifest } from './manifest.js';
import {
  INDEX,
  needsSignOfLife,
  PREFIX,
  type Published,
  standingOf,
  withEnded,
  withRunning,
} from './versions.js';

/** The most text in one manifest: room for over 10,000 jobs. */
const MAX_MANIFEST = 2 ** 20;

const RETRY_AFTER = 1000;

/** A store that is out of reach must not hold up closing: the version ends by itself. */
const LAST_WORD = 1000;

/** Keeps this worker's manifest in a store's catalog, and its version among those that run. */
export class Publisher {
  readonly #looks = new Serial(() => this.#look());
  readonly #alarm = new Alarm(() => void this.#looks.request());
  #own: { id: string; text: string; manifest: Manifest; startedAt?: number } | undefined;
  #isOutdated = true;
  /** The version that the store has this worker down for. */
  #publishedId: string | undefined;
  #state: 'new' | 'open' | 'closed' = 'new';

  constructor(
    private readonly connection: JobStore,
    private readonly catalog: Catalog,
    private readonly describe: () => string,
  ) {
    // A worker has closed, of its own version or of one that was ahead.
    catalog.listeners.push(() => {
      const next = catalog.stored.versions.find(({ id, ended }) => ended || id === this.#publishedId);
      if (next?.ended !== false && this.#publishedId && this.#state === 'open') void this.#looks.request();
    });
  }

  /** Resolves when it has published, or failed to for now. The catalog has just been read. */
  async start(): Promise<void> {
    await this.#looks.request();
  }

  /** A job was registered. */
  update(): void {
    this.#isOutdated = true;
    if (this.#state === 'open') void this.#looks.request();
  }

  /** Ends its version. Other workers of that version, if there are any, take that back. */
  async close(): Promise<void> {
    this.#state = 'closed';
    this.#alarm.clear();
    const withdraw = async () => {
      await this.#looks.caughtUp();
      if (!this.#publishedId) return;
      while (!(await this.#write(withEnded(this.catalog.stored.versions, this.#publishedId))))
        await this.catalog.refresh();
    };
    await answerWithin(LAST_WORD, withdraw()).catch(() => {});
  }

  async #look(): Promise<void> {
    if (this.#state === 'closed') return;
    const isFresh = this.#state === 'new' && this.catalog.stored.time > 0;
    this.#state = 'open';
    let next = this.catalog.goodFor;
    try {
      if (!isFresh) await this.catalog.refresh();
      while (this.#state === 'open' && !(await this.#publish())) await this.catalog.refresh();
    } catch (error) {
      next = RETRY_AFTER;
      if (codeOf(error) !== 'MILL_CLOSED') this.connection.failed(error);
    }
    if (this.#state === 'open') this.#alarm.ringBy(now() + next);
  }

  /** Resolves to false if another worker has changed the index since it was read. */
  async #publish(): Promise<boolean> {
    if (this.#isOutdated) this.#describe();
    const own = this.#own;
    if (!own) return true;
    const { id, text, manifest } = own;
    const { versions, time } = this.catalog.stored;
    const startedAt = own.startedAt ?? Math.max(time, ...versions.map((each) => each.startedAt + 1));
    const running = { id, size: text.length, startedAt, seenAt: time, ended: false, manifest };
    const next = withRunning(withEnded(versions, this.#publishedId), running);
    const listed = versions.find((each) => each.id === id);
    const isDue = standingOf(next) !== standingOf(versions) || (listed && needsSignOfLife(listed, time));
    const isAdded = !listed && next.some((each) => each.id === id);
    if (isDue && !(await this.#write(next, isAdded ? [{ key: PREFIX + id, value: text }] : []))) return false;
    own.startedAt = startedAt;
    this.#publishedId = id;
    return true;
  }

  #describe(): void {
    this.#isOutdated = false;
    const text = this.describe();
    if (text.length > MAX_MANIFEST) {
      throw new InvalidOptionError(
        `The names and options of this worker's jobs, queues and limits take ${text.length} characters, and at most ` +
          `${MAX_MANIFEST} are published to other processes. Give those the job files, or split the jobs over workers.`,
      );
    }
    const manifest: Manifest = JSON.parse(text);
    const isEmpty = manifest.jobs.length + manifest.queues.length + manifest.limits.length === 0;
    this.#own = isEmpty ? undefined : { id: digest(text), text, manifest };
  }

  async #write(versions: Published[], added: CellChange[] = []): Promise<boolean> {
    const { driver, hints } = this.connection;
    const { stored } = this.catalog;
    const text = JSON.stringify(versions.map(({ manifest: _, ...version }) => version));
    const dropped = stored.versions.filter(({ id }) => !versions.some((each) => each.id === id));
    const removed = dropped.map(({ id }) => ({ key: PREFIX + id, value: null }));
    if (!(await driver.cells.swap([{ key: INDEX, expect: stored.text, value: text }, ...added, ...removed])))
      return false;
    if (this.catalog.stored === stored) this.catalog.adopt({ ...stored, text, versions });
    if (standingOf(versions) !== standingOf(stored.versions)) hints.send([{ kind: 'changed', topic: INDEX }]);
    return true;
  }
}
