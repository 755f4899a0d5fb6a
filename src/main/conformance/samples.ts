import type { Settlement } from '../drivers/driver.js';
import type { JournalWrite } from '../drivers/journal.js';
import { isFinal, type NewJob, type StoredJob } from '../drivers/stored-job.js';

export const HOUR = 3_600_000;

/** Text that is legal in a name, id, key or group, and that trips up careless queries and key schemes. */
export const AWKWARD_NAMES = [
  `'; DROP TABLE jobs; --`,
  '"quoted" \\ back\\slash',
  '%_*?[a-z].^$',
  '{tag}:a:b|c,d',
  '$where',
  'a.b',
  '__proto__',
  'line\nbreak\ttab\r\u0001\u001f',
  ' padded ',
  'Case',
  'case',
  '007',
  '7',
  'null',
  '\u00e9',
  'e\u0301',
  '🧵'.repeat(127),
  '糸'.repeat(255),
];

/** JSON that a store must not parse and print again. */
export const AWKWARD_JSON = String.raw`{"z":"\u0000","a":"\ud800","__proto__":[],"$ref":{},"a.b":9007199254740994,"n":1.0,"é🧵":"\\\"\n"}`;

export const newJob = (id: string, fields: Partial<NewJob> = {}): NewJob => ({
  id,
  name: 'job',
  queue: 'main',
  group: '',
  priority: 0,
  tenant: '',
  ordered: '',
  hold: false,
  key: '',
  parent: '',
  data: '',
  options: '',
  addedAt: Date.now(),
  state: 'waiting',
  position: 0,
  dueAt: 0,
  expiresAt: 0,
  token: '',
  lost: 0,
  attempts: 0,
  startedAt: 0,
  finishedAt: 0,
  result: '',
  error: '',
  trail: '',
  delay: 0,
  children: 0,
  rerun: false,
  debounce: 0,
  ...fields,
});

export const newJobs = (prefix: string, count: number, fields: Partial<NewJob> = {}): NewJob[] =>
  Array.from({ length: count }, (_, index) => newJob(`${prefix}${index}`, fields));

/** The fields of a job of this tenant. */
export const ofTenant = (tenant: string, group = 'job'): Partial<NewJob> => ({
  tenant,
  group: `${group} of ${tenant}`.slice(0, 255),
});

/** A blocked job, after the children that it waits for. */
export const family = (parent: string, children: readonly string[]): NewJob[] => [
  ...children.map((id) => newJob(id, { parent })),
  newJob(parent, { state: 'blocked', children: children.length }),
];

export function settlement(
  job: StoredJob,
  state: Settlement['state'],
  fields: Partial<Settlement> = {},
): Settlement {
  const time = isFinal(state) ? Date.now() : 0;
  return {
    job,
    state,
    delay: state === 'retrying' || state === 'delayed' ? HOUR : 0,
    group: job.group,
    attempts: job.attempts + (state === 'waiting' ? 0 : 1),
    started: state !== 'waiting',
    startedAt: time,
    finishedAt: time,
    result: '',
    error: '',
    trail: '',
    discard: false,
    ...fields,
  };
}

/** A write of an entry for each number. */
export const journalWrite = (
  job: StoredJob,
  numbers: readonly number[],
  fields: Partial<JournalWrite> = {},
): JournalWrite => ({
  job,
  entries: numbers.map((number) => ({ number, text: `entry ${number}` })),
  drop: [],
  taken: 0,
  resetsAttempts: false,
  resetsLost: false,
  ...fields,
});

export const numbersTo = (last: number): number[] => Array.from({ length: last }, (_, index) => index + 1);

export const idsOf = (jobs: readonly { id: string }[]): string[] => jobs.map((job) => job.id);
