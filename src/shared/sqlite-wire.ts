// What crosses between the SQLite driver and its thread. Jobs travel as rows of plain values, which are
// copied several times faster than objects.

import type { StoredState } from './stored-state.js';

/** Jobs in a row that differ only in what `own` holds for each in turn: id, key, addedAt and data. */
export type AddRun = [
  own: (string | number)[],
  state: StoredState,
  delay: number,
  debounce: number,
  children: number,
  rerun: boolean,
  name: string,
  queue: string,
  group: string,
  orderKey: string,
  expiresAt: number,
  tenant: string,
  hold: 0 | 1,
  priority: number,
  parent: string,
  options: string,
];

export type ReportRow = [position: number, token: string, startedAt: number, trail: string | null];

export type SettleRow = [
  position: number,
  token: string,
  state: StoredState,
  discard: boolean,
  delay: number,
  group: string,
  attempts: number,
  started: boolean,
  startedAt: number,
  finishedAt: number,
  result: string,
  error: string,
  trail: string,
  wake: { readonly events: number; readonly children: number } | undefined,
];

/** `entries` holds the number and the text of each in turn. */
export type WriteRow = [
  position: number,
  token: string,
  entries: (number | string)[],
  drop: readonly number[],
  taken: number,
  resetsAttempts: boolean,
  resetsLost: boolean,
];

/** `null` leaves a field as it is. */
export type UpdateRow = [
  id: string,
  priority: number | null,
  data: string | null,
  group: string | null,
  delay: number | null,
];

/** A stored job as a JSON array, which SQLite writes itself. */
export type JobRow = string;

/** The columns in a `JobRow`, in order. */
export const JOB_COLUMNS = `id, name, queue, job_group, priority, job_key, parent, data, options, added_at,
  state, position, due_at, token, lost, attempts, started_at, finished_at, result, error, trail,
  tenant, order_key, hold, expires_at`;

/** What a call came to. Errors travel as values, since Comlink would drop their code. */
export type Reply<T> = { readonly value: T } | { readonly code: string; readonly message: string };
