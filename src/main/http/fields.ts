import type { DeadLetterFilter } from '../../portable/job-filter.js';
import {
  aBoolean,
  aName,
  aWholeNumber,
  type Check,
  check,
  listOf,
  oneOf,
  refuse,
  shape,
} from '../../shared/checks.js';
import { toMilliseconds } from '../../shared/duration.js';
import type { Backoff } from '../../shared/job-options.js';
import { deadLetterChecks } from '../records/filter-checks.js';
import type { WireCallOptions } from './api.js';
import type { JobState, Json } from './wire.js';

/** A part of a request: its JSON Schema for the documents, and the check that holds requests to it. */
export interface Field<T> {
  readonly schema: object;
  readonly check: Check<T>;
  readonly required?: true;
}

export type Fields<Given> = { readonly [Key in keyof Given]-?: Field<Given[Key]> };

export const required = <T>(field: Field<T>): Field<T> => ({ ...field, required: true });

/** An object of these fields and no others. */
export function object<Given>(fields: Fields<Given>): Field<Given> {
  const entries = Object.entries<Field<unknown>>(fields);
  const needed = entries.filter(([, field]) => field.required).map(([key]) => key);
  const read = shape(Object.fromEntries(entries.map(([key, field]) => [key, field.check])));
  return {
    schema: {
      type: 'object',
      properties: Object.fromEntries(entries.map(([key, field]) => [key, field.schema])),
      required: needed,
      additionalProperties: false,
    },
    check(value, what) {
      const given = read(value, what);
      for (const key of needed)
        if (!(key in given)) refuse(`"${key}" in ${what.toLowerCase()}`, 'given', undefined);
      return given as Given;
    },
  };
}

export const list = <T>(item: Field<T>): Field<T[]> => ({
  schema: { type: 'array', items: item.schema },
  check: listOf(item.check),
});

export const choice = <const T extends string>(...choices: T[]): Field<T> => ({
  schema: { enum: choices },
  check: oneOf(...choices),
});

/** The mill checks the value itself, as it does for any caller. */
const passed = <T>(schema: object): Field<T> => ({ schema, check: (value) => value as T });

export const anything = passed<Json>({});
export const name: Field<string> = { schema: { type: 'string', minLength: 1, maxLength: 255 }, check: aName };
export const limitKey: Field<string> = {
  schema: { type: 'string', maxLength: 255 },
  check: (value, what) => (value === '' ? value : aName(value, what)),
};
export const flag: Field<boolean> = { schema: { type: 'boolean' }, check: aBoolean };
export const span = choice('hour', 'day', 'week');
export const state: Field<JobState> = choice(
  'waiting',
  'delayed',
  'running',
  'completed',
  'dead',
  'cancelled',
);

export const text: Field<string> = {
  schema: { type: 'string', maxLength: 2000 },
  check: check(
    'text of up to 2,000 characters',
    (value): value is string => typeof value === 'string' && value.length <= 2000,
  ),
};

export const longText: Field<string> = {
  schema: { type: 'string' },
  check: check('text', (value) => typeof value === 'string'),
};

export const duration = passed<number | string>({ type: ['number', 'string'], examples: [250, '30s'] });

// In a query, everything arrives as text.

const numeric = (value: unknown): unknown => (/^\d+$/.test(String(value)) ? Number(value) : value);

const aPageSize = check(
  'a whole number from 1 to 1,000',
  (value): value is number => Number.isInteger(value) && Number(value) >= 1 && Number(value) <= 1000,
);

export const queryFlag: Field<boolean> = {
  schema: flag.schema,
  check: (value, what) => oneOf('true', 'false')(value, what) === 'true',
};

export const queryCount: Field<number> = {
  schema: { type: 'integer', minimum: 0 },
  check: (value, what) => aWholeNumber(0)(numeric(value), what),
};

export const queryDuration: Field<number> = {
  schema: duration.schema,
  check: (value, what) => toMilliseconds(numeric(value), what),
};

/** Every field of a filter but `state` is text, and is checked as the mill checks it. */
export const deadLetterFilter = Object.fromEntries(
  Object.entries(deadLetterChecks).map(([key, check]) => [
    key,
    { schema: { type: 'string', minLength: 1 }, check },
  ]),
) as Record<keyof DeadLetterFilter, Field<string>>;

export const jobFilter = { state, ...deadLetterFilter };

export const paging = {
  limit: {
    schema: { type: 'integer', minimum: 1, maximum: 1000, default: 100 },
    check: (value, what) => aPageSize(numeric(value), what),
  } satisfies Field<number>,
  cursor: text,
};

export const jobOptions = {
  queue: name,
  priority: passed<number>({ type: 'number' }),
  timeout: duration,
  grace: duration,
  attempts: passed<number>({ type: 'integer', minimum: 1 }),
  backoff: passed<number | string | Backoff>({ type: ['number', 'string', 'object'] }),
  expiresIn: duration,
};

export const time = passed<number | string>({ type: ['number', 'string'] });

const nameOrNumber = passed<string | number>({ ...name.schema, type: ['string', 'number'] });

const debounce = passed<WireCallOptions['debounce']>({
  oneOf: [duration.schema, object({ wait: required(duration), max: duration }).schema],
});

const timed = { ...jobOptions, delay: duration, at: time, tenant: nameOrNumber, ordered: nameOrNumber };

export const batchOptions = { ...timed, id: name, connection: name };
export const runOptions = { ...timed, id: name, key: name, onDuplicate: choice('ignore', 'rerun'), debounce };
export const callOptions = { ...runOptions, connection: name };

export const scheduleOptions = {
  ...jobOptions,
  id: name,
  cron: text,
  every: duration,
  timezone: name,
  missed: choice('one', 'none', 'all'),
  overlap: choice('skip', 'allow'),
};
