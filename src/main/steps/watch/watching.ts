import { check, shape } from '../../../shared/checks.js';
import { demand } from '../../drivers/features.js';
import { anId, connectionOf } from '../../records/part.js';
import type { KeepAlive } from '../../runtime/keep-alive.js';
import { toEvent, type WatchEvent } from './unread.js';
import { Watcher } from './watcher.js';
import { type WatchedScheduler, type WatchedStore, Watches } from './watches.js';

export interface WatchOptions {
  /** Ends the watch, which then throws the signal's reason. The job goes on. */
  signal?: AbortSignal;
}

const watchOptions = shape({ signal: check('an AbortSignal', (value) => value instanceof AbortSignal) });

/** A signal has one listener for all its watchers, since Node warns of more than ten. */
const BY_SIGNAL = new WeakMap<AbortSignal, Set<Watcher>>();

function watchersOf(signal: AbortSignal): Set<Watcher> {
  const known = BY_SIGNAL.get(signal);
  if (known) return known;
  const watchers = new Set<Watcher>();
  BY_SIGNAL.set(signal, watchers);
  signal.addEventListener('abort', () => {
    for (const watcher of watchers) watcher.stop({ error: signal.reason });
  });
  return watchers;
}

/** The calls of `mill.watch`, over all connections. */
export class Watching {
  readonly #watches = new Map<WatchedStore, Watches>();

  constructor(
    private readonly connections: readonly WatchedStore[],
    private readonly scheduler: WatchedScheduler,
    private readonly keepAlive: KeepAlive,
  ) {}

  watch(id: string, options: unknown = {}): AsyncGenerator<WatchEvent, void> {
    const watcher = new Watcher(anId(id));
    const events = this.#events(watcher, watchOptions(options, 'The options of watch').signal);
    const leave = events.return.bind(events);
    // A generator that is waiting would not return until the job's next event.
    events.return = (value) => {
      watcher.stop({});
      return leave(value);
    };
    return events;
  }

  async close(): Promise<void> {
    await Promise.all(this.connections.map((connection) => this.#of(connection).close()));
  }

  #of(connection: WatchedStore): Watches {
    const watches = this.#watches.get(connection) ?? new Watches(connection, this.scheduler);
    this.#watches.set(connection, watches);
    return watches;
  }

  async *#events(watcher: Watcher, signal: AbortSignal | undefined): AsyncGenerator<WatchEvent, void> {
    signal?.throwIfAborted();
    const found = connectionOf(this.connections, watcher.id);
    const connection = found instanceof Promise ? await found : found;
    signal?.throwIfAborted();
    demand(connection.driver.traits, 'records', 'Watching a job');
    const watches = this.#of(connection);
    watches.add(watcher);
    if (signal) watchersOf(signal).add(watcher);
    try {
      for (;;) {
        const news = watcher.unread.take();
        if (news) yield toEvent(news, connection.types);
        else if (watcher.end) break;
        else await this.#wait(watcher, connection);
      }
      if ('error' in watcher.end) throw watcher.end.error;
    } finally {
      if (signal) watchersOf(signal).delete(watcher);
      watches.remove(watcher);
    }
  }

  /** In memory it is the job that keeps the process alive. */
  async #wait(watcher: Watcher, { durable }: WatchedStore): Promise<void> {
    if (durable) this.keepAlive.hold();
    await watcher.changed.next();
    if (durable) this.keepAlive.release();
  }
}
