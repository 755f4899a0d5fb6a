import type { Part } from '../part.js';
import { connectionOf } from '../records/part.js';
import type { Runtime } from '../runtime/runtime.js';
import { type StepCallsHost, stepCalls } from './job-calls.js';
import { type SendingStore, send, sendingOf } from './send.js';
import { type JobSteps, readSteps, toJobSteps } from './step-record.js';
import type { WatchEvent } from './watch/unread.js';
import type { WatchedScheduler, WatchedStore } from './watch/watches.js';
import { Watching, type WatchOptions } from './watch/watching.js';

export interface StepsApi {
  /** Gives a job an event, for its `job.waitFor`. It is kept until the job waits. Resolves once it is stored. */
  send(id: string, name: string, value?: unknown): Promise<void>;
  /** A job's steps, checkpoint and unread events, or `undefined` if it has no record. */
  steps(id: string): Promise<JobSteps | undefined>;
  /** Follows a job from any process: what it has done so far, then what it does, and last the state in which it ends. */
  watch(id: string, options?: WatchOptions): AsyncGenerator<WatchEvent, void>;
}

/** How long `idle` and `close` wait for a call of `send`. */
const LONGEST_SEND = 30_000;

interface StepsHost extends StepCallsHost {
  readonly runtime: Runtime;
  readonly connections: readonly (SendingStore & WatchedStore)[];
  readonly scheduler: WatchedScheduler;
}

export function stepsPart(host: StepsHost): Part<StepsApi> {
  const { runtime, connections } = host;
  /** Each send is handed to its store after the one before, however long it took to find that store. */
  let inTurn: Promise<unknown> = Promise.resolve();
  const watching = new Watching(connections, host.scheduler, runtime.keepAlive);

  return {
    api: {
      async send(id, name, value) {
        runtime.assertOpen();
        const event = sendingOf(name, value, runtime.plugins.types);
        const found = Promise.resolve(connectionOf(connections, id));
        const turn = Promise.allSettled([found, inTurn]);
        inTurn = turn.then(() => {});
        const sent = turn.then(() => found).then((connection) => send(connection, id, event));
        runtime.background.track(Promise.allSettled([sent]), LONGEST_SEND);
        return sent;
      },
      async steps(id) {
        const stored = await readSteps(connections, id);
        return stored && toJobSteps(stored, runtime.plugins.types);
      },
      watch: (id, options) => watching.watch(id, options),
    },
    calls: stepCalls(host),
    close: () => watching.close(),
  };
}
