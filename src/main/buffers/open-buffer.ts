import { clearTimeout, nextTurn, now, setTimeout } from '../../shared/clock.js';
import { decode } from '../../shared/codec/decode.js';
import { TYPE_TAG } from '../../shared/codec/payload.js';
import type { Types } from '../../shared/codec/types.js';
import { MillClosedError } from '../../shared/errors.js';
import type { Hold, Read } from '../../shared/item-buffer.js';
import type { Backlog, Storage } from './backlog.js';
import { GroupCommit } from './group-commit.js';
import { Polls } from './polls.js';

/** How long closing waits for a `consume`, before its items are put back. */
const CLOSING_GRACE = 5000;

/** Whoever waits for items. Once it is gone, none are removed for it. */
export interface Taker {
  isGone(): boolean;
  /** Aborts soon after it has gone. */
  readonly signal: AbortSignal;
}

/** One buffer as this process uses it: the order of calls, waiting and closing, wherever the items are. */
export class OpenBuffer {
  readonly polls = new Polls();
  readonly #commits: GroupCommit;
  readonly #calls = new Set<Promise<unknown>>();
  readonly #holds = new Set<Hold>();
  #backlog: Promise<Backlog> | undefined;
  #closing = false;

  /** `onBusy` hears when the first call begins, and when the last has ended. */
  constructor(
    private readonly storage: Storage,
    private readonly types: Types,
    private readonly onBusy: (busy: boolean) => void,
  ) {
    this.#commits = new GroupCommit(storage.commitBytes, async (items) => {
      await (await this.#open()).push(items);
      this.polls.wakeOne();
    });
  }

  push(items: string[]): Promise<void> {
    if (items.length === 0) return Promise.resolve();
    this.storage.admit?.(items);
    return this.#track(this.#commits.push(items));
  }

  take<Item>(count: number, read: Read<Item>, taker?: Taker): Promise<Item[]> {
    return this.#track(this.#take(count, read, taker));
  }

  poll<Item>(count: number, timeout: number, read: Read<Item>, taker: Taker): Promise<Item[]> {
    return this.#track(this.#poll(count, now() + timeout, read, taker));
  }

  hold(count: number): Promise<Hold | undefined> {
    return new Promise((resolve, reject) => void this.#track(this.#lend(count, resolve).catch(reject)));
  }

  size(): Promise<number> {
    return this.#track(this.#open().then((backlog) => backlog.size()));
  }

  async close(): Promise<void> {
    this.#closing = true;
    const impatience = setTimeout(() => {
      for (const hold of this.#holds) hold.release(false).catch(() => {});
    }, CLOSING_GRACE);
    while (this.#calls.size > 0) await Promise.allSettled(this.#calls);
    clearTimeout(impatience);
    await (await this.#backlog)?.close();
  }

  async #take<Item>(count: number, read: Read<Item>, taker?: Taker): Promise<Item[]> {
    const hold = await (await this.#open()).hold(count);
    if (!hold) return [];
    try {
      // A plugin's type may be missing or may throw, and the items must then keep their places.
      for (const item of hold.items) if (item.includes(TYPE_TAG)) decode(item, true, this.types);
    } catch (error) {
      await hold.release(false).finally(() => this.polls.wakeOne());
      throw error;
    }
    const wanted = !taker?.isGone();
    const ending: Promise<ReadonlySet<number> | undefined> =
      (wanted && hold.remove?.()) || hold.release(wanted).then(() => undefined);
    // There may be more, for the next poll in line.
    const released = ending.finally(() => this.polls.wakeOne());
    // Items are decoded a turn later, so that decoding overlaps the store's work on their removal.
    const [items, lost] = await Promise.all([wanted ? nextTurn(hold.items).then(read) : [], released]);
    return lost?.size ? items.filter((_, index) => !lost.has(index)) : items;
  }

  async #poll<Item>(count: number, deadline: number, read: Read<Item>, taker: Taker): Promise<Item[]> {
    for (;;) {
      const { news } = this.polls;
      const items = await this.#take(count, read, taker);
      if (items.length > 0) return items;
      const missedNews = news !== this.polls.news;
      if (taker.isGone() || now() >= deadline) return [];
      if (!missedNews)
        await this.polls.sleep(Math.min(deadline, now() + this.storage.pollEvery), taker.signal);
    }
  }

  /** Hands a hold to `borrower`, and resolves when it has been released. */
  async #lend(count: number, borrower: (hold: Hold | undefined) => void): Promise<void> {
    const held = this.#closing ? undefined : await (await this.#open()).hold(count);
    if (!held) return borrower(undefined);
    await new Promise((released) => {
      const hold: Hold = {
        items: held.items,
        release: async (consumed) => {
          if (!this.#holds.delete(hold))
            throw new MillClosedError('The mill closed, and put the items back.');
          await held.release(consumed).finally(() => released(undefined));
        },
      };
      this.#holds.add(hold);
      borrower(hold);
    });
    this.polls.wakeOne();
  }

  #open(): Promise<Backlog> {
    this.#backlog ??= this.storage.open().catch((error) => {
      this.#backlog = undefined;
      throw error;
    });
    return this.#backlog;
  }

  #track<T>(call: Promise<T>): Promise<T> {
    // A promise of the caller's own, so that a failure which it ignores still counts as unhandled.
    if (this.#calls.has(call)) return call.then();
    if (this.#calls.add(call).size === 1) this.onBusy(true);
    const ended = () => {
      this.#calls.delete(call);
      if (this.#calls.size === 0) this.onBusy(false);
    };
    call.then(ended, ended);
    return call.then();
  }
}
