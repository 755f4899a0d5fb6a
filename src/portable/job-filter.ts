import type { JobState } from '../shared/record.js';

// The server and the dashboard both load src/portable, so it imports only types.

/** Which jobs: those that fit every field that is given. */
export interface JobFilter {
  state?: JobState;
  queue?: string;
  name?: string;
  tenant?: string;
  /** The children of the job with this id: those that it runs, or those that it follows as their `onDone` job. */
  parent?: string;
  /** Text in a job's id, name, key, data, result or error, in any letter case. */
  search?: string;
  /** The id of a group of dead letters. */
  group?: string;
  /** The name of one of the mill's `connections`. Default: all of them. */
  connection?: string;
}

/** Which dead letters. `{}` is all of them. */
export type DeadLetterFilter = Omit<JobFilter, 'state'>;

/** The dead letters of one job that have one kind of error. */
export interface DeadGroup<Failure = Error> {
  /** The same in every process. It is the `group` of a filter. */
  id: string;
  name: string;
  queues: string[];
  count: number;
  /** The newest error in one line, with the codes and causes that set the group apart. */
  summary: string;
  /** Of the newest. */
  error: Failure;
  newestId: string;
  firstAt: number;
  lastAt: number;
}

export const VERBS = {
  retry: { ask: 'Retry', doing: 'Retrying', done: 'Retried' },
  cancel: { ask: 'Cancel', doing: 'Cancelling', done: 'Cancelled' },
  remove: { ask: 'Remove', doing: 'Removing', done: 'Removed' },
};

export type BulkAction = keyof typeof VERBS;

/** The fields of a filter that are free text, each with the words that go before it in a sentence. */
export const TEXT_FILTERS = {
  queue: 'in the queue',
  name: 'of the job',
  tenant: 'of the tenant',
  parent: 'with the parent',
  search: 'holding the text',
  group: 'in the error group',
} satisfies Record<Exclude<keyof JobFilter, 'state' | 'connection'>, string>;

const PHRASES = { state: 'in the state', ...TEXT_FILTERS, connection: 'on the connection' };

const FIELDS = Object.keys(PHRASES) as (keyof JobFilter)[];

/** The filter among other values, such as flags or the parameters of a URL. It is not checked. */
export const filterIn = (values: { [Field in keyof JobFilter]?: string }): JobFilter =>
  Object.fromEntries(
    FIELDS.flatMap((field) => (values[field] === undefined ? [] : [[field, values[field]]])),
  );

/** The fields that say which jobs. `connection` only says where. */
export const NARROWING = FIELDS.filter((field) => field !== 'connection');

export const isEmptyFilter = (filter: JobFilter): boolean =>
  NARROWING.every((field) => filter[field] === undefined);

/** For a question: `in the queue "mail", of the job "welcome"`. */
export const describeFilter = (filter: JobFilter): string =>
  FIELDS.flatMap((field) => (filter[field] === undefined ? [] : `${PHRASES[field]} "${filter[field]}"`)).join(
    ', ',
  );
