import type { Transferable } from '../codec/encode.js';
import type { Captured, Plugins } from '../plugins/plugins.js';
import type { LogLevel } from '../record.js';
import type { Outlet } from '../stream/outlet.js';

/** What the runner of a job needs of its steps. */
export interface StepsInUse {
  /** Reads what is stored, before the job's code begins. */
  resume(): Promise<void>;
  readonly resumeFrom: unknown;
  /** For when the job's code has ended. Resolves when its steps have. */
  finish(): Promise<void>;
}

/** What a job's context needs from the lane that runs it. There is one for each attempt. */
export abstract class Link {
  abstract readonly id: string;
  abstract readonly name: string;
  abstract readonly queue: string;
  abstract readonly attempt: number;
  abstract readonly nodeId: string;
  abstract readonly scheduledFor: number | undefined;
  abstract readonly plugins: Plugins;
  /** What they captured at the job's call. */
  abstract readonly captured: Captured | undefined;

  /** What `setup` returned. */
  context: unknown;
  /** Buffers and ports that leave with the result, without a copy. */
  moving: Transferable[] | undefined;
  /** Calls that the attempt waits for before it ends, even if the job does not. */
  owed: Promise<unknown> | undefined;
  /** Where its items go, if it was called with `stream`. */
  outlet: Outlet | undefined;
  /** It serves many jobs, and its id is none of theirs. */
  declare isBatch: boolean | undefined;
  /** From when it first uses a step. */
  declare steps: StepsInUse | undefined;
  /** Ends the run without its code, which is never to go on. */
  leave: ((result: undefined) => void) | undefined;
  /** Each ends the wait for one call of `oweUnlessAbandoned`. */
  declare private abandons: Set<() => void> | undefined;
  #controller: AbortController | undefined;

  /** Why the attempt was told to stop, if it was. */
  abstract stopReason(): Error | undefined;
  /** `detail` is encoded. */
  abstract progress(percent: number, detail: string): void;
  /** `values` is an encoded list. */
  abstract log(level: LogLevel, values: string): void;
  /** Calls one of the mill's `JobCalls`, on the main thread. Arguments and answer must be storable. */
  abstract call<Answer>(method: string, ...args: unknown[]): Promise<Answer>;

  /** As `call`, with no answer and a plain value. It reaches the mill before the attempt's outcome. */
  abstract tell(method: string, value: unknown): void;

  /** An earlier run may have stored steps or a checkpoint. */
  get resumes(): boolean {
    return false;
  }

  /** Its start counts against a limit. */
  get limited(): boolean {
    return false;
  }

  /** Only a lane in a pool can be replaced. */
  retireThread(): void {}

  /** What lies between its code and the scheduler. */
  get crosses(): 'nothing' | 'threads' | 'processes' {
    return 'nothing';
  }

  get signal(): AbortSignal {
    this.#controller ??= new AbortController();
    this.isRunning();
    return this.#controller.signal;
  }

  /** Also aborts the signal when it is due, which reaches a job that never yields. */
  isRunning(): boolean {
    const reason = this.stopReason();
    if (reason) this.#controller?.abort(reason);
    return !reason;
  }

  /** Keeps the attempt open until a call has ended, so that `idle` and `close` see what it did. */
  owe<Answer>(call: Promise<Answer>): Promise<Answer> {
    // A promise of its own, so that a failure which the job ignores still counts as unhandled.
    this.owed = Promise.allSettled([this.owed, call]).then(() => undefined);
    return call.then();
  }

  /** As `owe`, for a call that runs some of the job's code. That may come to a step which never settles. */
  oweUnlessAbandoned<Answer>(call: Promise<Answer>): Promise<Answer> {
    this.abandons ??= new Set();
    const { abandons } = this;
    const over = new Promise<void>((resolve) => {
      const end = () => resolve(void abandons.delete(end));
      abandons.add(end);
      call.then(end, end);
    });
    void this.owe(over);
    return call.then();
  }

  abandonCalls(): void {
    for (const end of this.abandons ?? []) end();
  }
}
