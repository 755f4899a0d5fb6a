import { types } from 'node:util';
import { aName, anObject, type Check, check, oneOf, refuse, shape } from '../../shared/checks.js';
import type { Transfer } from '../../shared/codec/encode.js';
import { isPort } from '../../shared/codec/handles.js';
import { LONGEST_DURATION, toMilliseconds } from '../../shared/duration.js';
import { aDebounce, flowOptions } from '../../shared/flow.js';
import { jobOptions } from '../../shared/job-options.js';
import { type JobTarget, nameOf } from '../../shared/job-target.js';
import { aBatchId } from './batch-id.js';

/** Text without a zone would mean different times on different machines. */
const ISO_TIME = /^\d{4}-\d\d-\d\dT\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:?\d\d)$/i;

export const aTime: Check<number> = (value, what) => {
  const readable =
    typeof value === 'number' || types.isDate(value) || (typeof value === 'string' && ISO_TIME.test(value));
  const time = readable ? new Date(value).getTime() : Number.NaN;
  if (time >= 0 && time <= Date.now() + LONGEST_DURATION) return time;
  return refuse(what, "a Date, epoch milliseconds, or text such as '2030-01-31T09:00:00Z'", value);
};

const aTransfer = check(
  'true, or a list of buffers and MessagePorts',
  (value): value is Transfer =>
    value === true ||
    (Array.isArray(value) &&
      value.every((each) => types.isArrayBuffer(each) || ArrayBuffer.isView(each) || isPort(each))),
);

const common = {
  ...jobOptions,
  ...flowOptions,
  delay: toMilliseconds,
  at: aTime,
  signal: check('an AbortSignal', (value) => value instanceof AbortSignal),
  connection: aName,
  tx: anObject,
  transfer: aTransfer,
};

export const aCall = shape({
  ...common,
  key: aName,
  onDuplicate: oneOf('ignore', 'rerun'),
  debounce: aDebounce,
  id: aName,
});

export type CheckedCall = ReturnType<typeof aCall> & {
  /** The job is an `onDone` job. */
  readonly isFollowUp?: true;
};

const aFollowUp = shape({
  job: (value: unknown) => nameOf(value as JobTarget),
  data: (value: unknown) => value,
  options: shape({ ...jobOptions, ...flowOptions }),
});

export const aBatchCall = shape({ ...common, id: aBatchId, onDone: aFollowUp });

export const aMapCall = shape({
  ...jobOptions,
  ...flowOptions,
  signal: common.signal,
  connection: aName,
  transfer: aTransfer,
});
