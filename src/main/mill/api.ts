import type { Store } from '../../shared/store.js';
import type { AtomicApi } from '../atomic/part.js';
import type { BuffersApi } from '../buffers/part.js';
import type { JobsApi } from '../jobs/part.js';
import type { LimitsApi } from '../limits/part.js';
import type { MonitoringApi } from '../monitoring/part.js';
import type { QueuesApi } from '../queues/part.js';
import type { DeadLetters } from '../records/dead-letters.js';
import type { RecordsApi } from '../records/part.js';
import type { RulesApi } from '../rules/part.js';
import type { Listener, MillEvents } from '../runtime/events.js';
import type { SchedulesApi } from '../schedules/api.js';
import type { StepsApi } from '../steps/part.js';
import type { Closed, CloseOptions } from './closing.js';

/** What `createMill` resolves to. */
export interface Mill
  extends JobsApi,
    RecordsApi,
    StepsApi,
    QueuesApi,
    AtomicApi,
    LimitsApi,
    MonitoringApi,
    SchedulesApi,
    RulesApi,
    BuffersApi,
    AsyncDisposable {
  /** The jobs that failed their last attempt. */
  readonly deadLetters: DeadLetters;
  /** Small values that every job and process on the connection shares. */
  readonly store: Store;
  /** Listens for an event, and returns a function that stops listening. */
  on<Event extends keyof MillEvents>(event: Event, listener: Listener<Event>): () => void;
  /** In memory, works off the waiting jobs. On a store, finishes the running jobs and hands the rest back. */
  close(options?: CloseOptions): Promise<Closed>;
}
