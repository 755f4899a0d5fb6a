import { Worker } from 'node:worker_threads';
import { detached } from '../../../shared/async-context.js';
import { Bell } from '../../../shared/lane/bell.js';
import { type Stack, type StackAnswer, type StackRequest, UNREAD } from '../../../shared/lane/stack.js';

/** How long a host that exits waits for each stack that is being read. */
const LONGEST_EXIT = 1000;

/** Reads the stacks of threads, through a thread of its own. `workers/inspector-thread.ts` says why. */
export class StackReader {
  /** False once its thread has ended. */
  isOpen = true;
  readonly #worker: Worker;
  readonly #answered: Bell;
  readonly #pending = new Map<number, (stack: Stack) => void>();
  #asked = 0;
  #allAnswered: Promise<unknown> = Promise.resolve();

  constructor() {
    const workerData = new Int32Array(new SharedArrayBuffer(4));
    this.#answered = new Bell(workerData, 0);
    // The host's loaders and preloads have nothing to do here.
    const options = { workerData, execArgv: [], env: {} };
    this.#worker = detached(() => new Worker(new URL('./inspector-thread.js', import.meta.url), options));
    this.#worker.on('message', ({ id, stack }: StackAnswer) => this.#settle(id, stack));
    // Its exit follows, and the stacks go unread.
    this.#worker.on('error', () => {});
    this.#worker.on('exit', () => {
      this.isOpen = false;
      for (const id of this.#pending.keys()) this.#settle(id, UNREAD);
    });
    this.#worker.unref();
  }

  read(threadId: number): Promise<Stack> {
    const id = this.#asked++;
    if (this.#pending.size === 0) process.on('exit', this.#finishReading);
    const stack = new Promise<Stack>((resolve) => this.#pending.set(id, resolve));
    this.#allAnswered = this.#allAnswered.then(() => stack);
    this.#worker.postMessage({ id, threadId } satisfies StackRequest);
    return stack;
  }

  async close(): Promise<void> {
    await this.#allAnswered;
    await this.#worker.terminate();
  }

  #settle(id: number, stack: Stack): void {
    this.#pending.get(id)?.(stack);
    this.#pending.delete(id);
    if (this.#pending.size === 0) process.off('exit', this.#finishReading);
  }

  /**
   * Node tells each thread once to end, and waits for it. One that is being read misses that, so the host would hang.
   * Node would also print that it is waiting for a debugger.
   */
  readonly #finishReading = (): void => {
    for (let count = this.#answered.count; count < this.#asked; count = this.#answered.count)
      if (!this.#answered.block(count, LONGEST_EXIT)) return;
  };
}
