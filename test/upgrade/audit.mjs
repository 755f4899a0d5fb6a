import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';

const FAULTS = {
  lost: 'Acknowledged jobs lost',
  changed: 'Jobs or values changed',
  misordered: 'Jobs out of order',
  early: 'Jobs started though finished or held back',
  misread: 'Jobs with new features given to the old worker',
  untrue: 'Old calls whose answer was untrue',
  errors: 'Unexpected errors',
  missing: 'Things that never happened',
};

/** Whether `after` has all that `before` had. A newer release may add fields. */
function keeps(before, after) {
  if (Array.isArray(before)) {
    return before.length === after?.length && before.every((each, at) => keeps(each, after[at]));
  }
  if (before?.constructor !== Object) return isDeepStrictEqual(before, after);
  return Object.keys(before).every((key) => keeps(before[key], after?.[key]));
}

/** Collects what went wrong, by title. */
export class Audit {
  faults = new Map(Object.values(FAULTS).map((title) => [title, []]));

  check(holds, fault, what) {
    if (!holds) this.faults.get(FAULTS[fault]).push(what);
  }

  async until(what, holds, patience = 45_000) {
    const since = Date.now();
    while (!(await holds())) {
      if (Date.now() - since > patience) return this.check(false, 'missing', what);
      await sleep(100);
    }
  }

  /** Both map a name to what a release read under it. */
  same(before, after) {
    for (const [name, value] of before) {
      if (after.has(name)) this.check(keeps(value, after.get(name)), 'changed', name);
      else this.check(false, 'lost', name);
    }
  }

  /** `expected` maps an id to the `state` and `result` that its job is to end with. */
  outcomes(expected, records) {
    const byId = new Map(records.map((record) => [record.id, record]));
    for (const [id, { state, result }] of expected) {
      const record = byId.get(id);
      if (record?.state !== state) this.check(false, 'lost', `${id} (${record?.state ?? 'no record'})`);
      else this.check(isDeepStrictEqual(record.result, result), 'changed', id);
    }
  }

  rising(numbers, what) {
    for (let at = 1; at < numbers.length; at++) {
      if (numbers[at] < numbers[at - 1]) this.check(false, 'misordered', `${what} ${numbers[at]}`);
    }
  }

  /** `numbers` is to hold each from 0 below `size`, in order. A lost lease may repeat some. */
  backlog(numbers, size) {
    const seen = new Set(numbers);
    this.check(!seen.delete(-1), 'changed', 'a job of the backlog');
    for (let n = 0; n < size; n++) if (!seen.has(n)) this.check(false, 'lost', `backlog ${n}`);
    this.rising([...seen], 'backlog');
  }
}
