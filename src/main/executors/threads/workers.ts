import { access } from 'node:fs';
import { createRequire } from 'node:module';
import { fileURLToPath } from 'node:url';
import type { MessagePort, Worker } from 'node:worker_threads';
import type { Piscina } from 'piscina';
import { between } from '../../../shared/checks.js';
import { clearTimeout, setTimeout } from '../../../shared/clock.js';
import type { Opening } from '../../../shared/lane/protocol.js';
import { type Stack, UNREAD } from '../../../shared/lane/stack.js';
import type { Environment } from '../pools/environment.js';
import { StackReader } from './stack-reader.js';

export const aMaxMemory = between(16, 2 ** 20);

/**
 * Node.js ends a thread that passes its limit by up to 16 MB, and beyond that the whole process. One collection may
 * move a third of the young generation into the old, so that is kept small.
 */
const YOUNG_MB = 24;

const FIRST_REPEAT = 100;
const LONGEST_REPEAT = 3_600_000;

/** Ends a thread. If its stack is being read just then, only the reading ends, so it is told again until it has gone. */
export function terminate(worker: Worker, repeatIn = FIRST_REPEAT): void {
  const timer = setTimeout(terminate, repeatIn, worker, Math.min(2 * repeatIn, LONGEST_REPEAT)).unref();
  // Each call adds a listener, and a native call may outlast many.
  worker.setMaxListeners(0);
  void worker.terminate().then(() => clearTimeout(timer));
}

/** Which thread a task is for. */
interface Route {
  threadId: number | undefined;
}

/**
 * The Piscina of a pool. It starts one thread at once, and another for each lane after the first. Its tasks open
 * lanes, one on each thread.
 */
export class Workers {
  readonly #piscina: Piscina;
  readonly #routeKey: symbol;
  readonly #withLane = new WeakSet<Worker>();
  #stacks: StackReader | undefined;
  #destroyed: Promise<void> | undefined;

  constructor(
    maxMemory: number | undefined,
    readonly environment: Environment,
  ) {
    // libuv's pool takes its priority from the thread that first uses it, which must be the host's.
    access(process.execPath, () => {});
    // Piscina is CommonJS, and loads faster without its ES wrapper.
    const Pool: typeof Piscina = createRequire(import.meta.url)('piscina');
    this.#routeKey = Pool.queueOptionsSymbol;
    this.#piscina = new Pool({
      filename: fileURLToPath(new URL('./lane-task.cjs', import.meta.url)),
      minThreads: 1,
      maxThreads: 1,
      idleTimeout: Infinity,
      atomics: 'disabled',
      recordTiming: false,
      resourceLimits: maxMemory
        ? { maxOldGenerationSizeMb: maxMemory, maxYoungGenerationSizeMb: YOUNG_MB }
        : {},
      loadBalancer: (task, workers) =>
        workers.find(({ id }) => id === Reflect.get(task, this.#routeKey).threadId) ?? null,
      ...environment,
    });
    // From here on, the pool says when a thread is needed.
    this.#piscina.options.minThreads = this.#piscina.options.maxThreads = 0;
    // The lane's own listener hears the same error, and knows which job it concerns.
    this.#piscina.on('error', () => {});
  }

  /** `answer` is that of the task, and rejects if the thread ends first. */
  open(opening: Opening, ports: MessagePort[]): { worker: Worker; answer: Promise<string> } {
    const piscina = this.#piscina;
    const free = () => piscina.threads.find((worker) => !this.#withLane.has(worker));
    const route: Route = { threadId: free()?.threadId };
    // A task that no thread can take makes Piscina start one, if it is below its size.
    if (route.threadId === undefined) piscina.options.maxThreads = Infinity;
    const ended = new AbortController();
    const answer = piscina.run(
      { ...opening, [this.#routeKey]: route },
      { transferList: ports as never, signal: ended.signal },
    );
    piscina.options.maxThreads = 0;
    const worker = free() as Worker;
    route.threadId = worker.threadId;
    this.#withLane.add(worker);
    // Piscina would keep the task for good if the thread ended before it was ready.
    const failed = new Promise<never>((_, reject) => {
      worker.once('error', reject).once('exit', (code) => {
        reject(new Error(`worker exited with code: ${code}`));
        ended.abort();
      });
    });
    return { worker, answer: Promise.race([failed, answer]) };
  }

  async readStack({ threadId }: Worker): Promise<Stack> {
    if (this.#destroyed) return UNREAD;
    if (!this.#stacks?.isOpen) this.#stacks = new StackReader();
    return this.#stacks.read(threadId);
  }

  destroy(): Promise<void> {
    this.#destroyed ??= this.#destroy();
    return this.#destroyed;
  }

  async #destroy(): Promise<void> {
    const piscina = this.#piscina;
    // Jest would report Piscina's async resource as an open handle.
    piscina.emitDestroy();
    const { threads } = piscina;
    const destroyed = Promise.all([piscina.destroy(), this.#stacks?.close()]);
    for (const worker of threads) terminate(worker);
    await destroyed;
  }
}
