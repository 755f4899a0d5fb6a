import { suggest } from '../../../shared/checks.js';
import type { Definition } from '../../../shared/definition.js';
import { DEFAULT_POOL } from '../../../shared/definition.js';
import { InvalidOptionError } from '../../../shared/errors.js';
import type { PoolStats } from '../../../shared/stats.js';
import type { Handler, Target } from '../../registry/registry.js';
import type { ExecutorEvents, Task } from '../executor.js';
import type { Workers } from '../threads/workers.js';
import { copyEnvironment, type Environment, isCurrent } from './environment.js';
import type { Isolate, IsolateSettings, Isolates } from './isolate.js';
import { type PoolSettings, USUAL_IDLE } from './options.js';
import { Pool } from './pool.js';

/** The pools of a mill. Each name has one of threads and one of processes, made when a job first needs it. */
export class Pools<T extends Task> {
  all: readonly Pool<T>[] = [];
  readonly #byTarget = new Map<Target, Pool<T>>();
  readonly #forSuspects = new Map<Target, Pool<T>>();
  /** One copy serves them all, whenever they start. */
  #environment: Environment | undefined;

  /** `early` has started a thread for the default pool. */
  constructor(
    private readonly settings: ReadonlyMap<string, PoolSettings>,
    private readonly calls: Pick<IsolateSettings, 'nodeId' | 'endpointFor'>,
    private readonly listener: ExecutorEvents<T>,
    private early: Workers | undefined,
  ) {}

  get stats(): PoolStats[] {
    const forSuspects = [...this.#forSuspects.values()].map(({ lanes }) => ({
      ...lanes.stats,
      suspects: true,
    }));
    return [...[...this.#byTarget.values()].map(({ lanes }) => lanes.stats), ...forSuspects];
  }

  /** Refuses a job whose pool the mill does not have. */
  check({ name, pool = DEFAULT_POOL }: Definition): void {
    if (this.settings.has(pool)) return;
    throw new InvalidOptionError(
      `Job "${name}" is for pool "${pool}", which the option "pools" lacks. ${suggest(pool, [...this.settings.keys()])}`,
    );
  }

  isolateSettings(name = DEFAULT_POOL): IsolateSettings {
    const { maxMemory, nice } = this.settings.get(name) as PoolSettings;
    return { ...this.calls, maxMemory, nice };
  }

  /** `undefined` for the main thread. */
  of(target: Target): Pool<T> | undefined {
    return this.#byTarget.get(target);
  }

  /**
   * Where a job is tried that may have crashed its worker. The processes are as many as the threads that it would
   * have had, and exist only while they are needed. Jobs that share threads would be too many for them.
   */
  forSuspects({ target, definition: { perThread = 1 } }: Handler): Pool<T> | undefined {
    const usual = this.of(target);
    if (target.runIn !== 'thread' || perThread > 1 || !usual) return usual;
    const threads = { min: 0, max: usual.settings.threads.max, idle: USUAL_IDLE };
    const pool =
      this.#forSuspects.get(target) ?? this.#create('process', target.pool, { ...usual.settings, threads });
    this.#forSuspects.set(target, pool);
    return pool.lanes.isBroken ? usual : pool;
  }

  /**
   * Opens the pools of these jobs, and resolves when each that keeps lanes has one. With `preloads` that one has
   * loaded them, or this rejects.
   */
  async open(handlers: readonly Handler[], preloads: boolean): Promise<void> {
    const opening = [...new Set(handlers.map(({ target }) => target))].map((target) => {
      if (target.runIn === 'main') return undefined;
      const own = handlers.filter((handler) => handler.target === target);
      const pool = this.of(target) ?? this.#create(target.runIn, target.pool);
      this.#byTarget.set(target, pool);
      for (const handler of own) pool.expect(handler);
      return pool.lanes.open(preloads ? own.flatMap(({ source }) => source ?? []) : []);
    });
    void this.#takeEarly()?.destroy();
    // All are waited for, so that none opens after a failure has closed the rest.
    await Promise.allSettled(opening);
    await Promise.all(opening);
  }

  #create(runIn: Isolate['kind'], name: string, settings = this.settings.get(name) as PoolSettings): Pool<T> {
    const environment = this.#environment ?? copyEnvironment();
    this.#environment = environment;
    // Most programs need only one of the two, and Comlink takes time to import.
    const load = async (): Promise<Isolates> => {
      if (runIn === 'process') {
        const { Processes } = await import('../processes/processes.js');
        return new Processes(this.isolateSettings(name), environment);
      }
      const early =
        name === DEFAULT_POOL && this.early && isCurrent(this.early.environment)
          ? this.#takeEarly()
          : undefined;
      const { Threads } = await import('../threads/thread.js');
      return new Threads(this.isolateSettings(name), environment, early);
    };
    const pool = new Pool({ runIn, pool: name }, settings, load, this.listener);
    this.all = [...this.all, pool];
    return pool;
  }

  #takeEarly(): Workers | undefined {
    const { early } = this;
    this.early = undefined;
    return early;
  }

  async close(deadline: Promise<unknown>): Promise<void> {
    await Promise.all(this.all.map((pool) => pool.close(deadline)));
  }
}
