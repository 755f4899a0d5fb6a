import { inspect, types } from 'node:util';
import { InvalidOptionError } from './threadmill-error.js';

/** Reads one option as a user gave it, or throws `INVALID_OPTION`. `what` names it in the message. */
export type Check<T> = (value: unknown, what: string) => T;

/** What `shape(checks)` returns: each option that was given, as its check read it. */
export type Checked<Checks> = { [Key in keyof Checks]?: Checks[Key] extends Check<infer T> ? T : never };

export function refuse(what: string, expected: string, value: unknown): never {
  const got = inspect(value, { depth: 0, maxStringLength: 60, maxArrayLength: 5, breakLength: Infinity });
  throw new InvalidOptionError(`${what} must be ${expected}, but got ${got}.`);
}

/** Makes a check from a description and a type guard. */
export function check<T>(expected: string, accepts: (value: unknown) => value is T): Check<T> {
  return (value, what) => (accepts(value) ? value : refuse(what, expected, value));
}

export const isObject = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

export const isError = (value: unknown): value is Error =>
  typeof value === 'object' && (value instanceof Error || types.isNativeError(value));

export const anObject = check('an object', isObject);
export const aBoolean = check('true or false', (value) => typeof value === 'boolean');
export const aNumber = check('a finite number', (value): value is number => Number.isFinite(value));

export const aFunction = check(
  'a function',
  (value): value is (...args: unknown[]) => unknown => typeof value === 'function',
);

/** Names, ids and keys are indexed by every store, so they are short and hold only what text columns can. */
export const aName = check(
  'text of 1 to 255 characters, without NUL or lone surrogates',
  (value): value is string =>
    typeof value === 'string' &&
    value.length > 0 &&
    value.length <= 255 &&
    !value.includes('\0') &&
    value.isWellFormed(),
);

export const aWholeNumber = (least: number): Check<number> =>
  check(
    `a whole number from ${least} up`,
    (value): value is number => value === Infinity || (Number.isSafeInteger(value) && Number(value) >= least),
  );

export const oneOf = <const T extends string>(...choices: T[]): Check<T> =>
  check(choices.map((choice) => `'${choice}'`).join(' or '), (value): value is T =>
    choices.some((choice) => choice === value),
  );

export const listOf =
  <T>(item: Check<T>): Check<T[]> =>
  (value, what) =>
    Array.isArray(value)
      ? value.map((each) => item(each, `Each of ${lower(what)}`))
      : refuse(what, 'a list', value);

/** An object with keys of the user's choosing, such as `queues`. */
export const mapOf =
  <T>(item: Check<T>): Check<Map<string, T>> =>
  (value, what) =>
    new Map(
      Object.entries(anObject(value, what)).map(([key, each]) => [
        aName(key, `A name in ${lower(what)}`),
        item(each, `"${key}" in ${lower(what)}`),
      ]),
    );

/** An object of known options. An unknown one is refused, and `undefined` counts as not given. */
export function shape<Checks extends Record<string, Check<unknown>>>(checks: Checks): Check<Checked<Checks>> {
  return (value, what) => {
    const given = anObject(value, what);
    const checked: Record<string, unknown> = {};
    for (const key in given) {
      const read = Object.hasOwn(checks, key) ? checks[key] : undefined;
      if (!read) {
        throw new InvalidOptionError(
          `Unknown option "${key}" in ${lower(what)}. ${suggest(key, Object.keys(checks))}`,
        );
      }
      if (given[key] !== undefined) checked[key] = read(given[key], `"${key}" in ${lower(what)}`);
    }
    return checked as Checked<Checks>;
  };
}

const lower = (what: string): string => what.charAt(0).toLowerCase() + what.slice(1);

/** A sentence that offers the nearest known name, or lists them if none is near. */
export function suggest(name: string, known: readonly string[]): string {
  if (known.length === 0) return 'None is known.';
  const wanted = name.slice(0, 255).toLowerCase();
  const [nearest] = known
    .map((candidate) => ({ candidate, edits: distance(wanted, candidate.toLowerCase()) }))
    .sort((a, b) => a.edits - b.edits);
  if (nearest && nearest.edits <= Math.max(2, wanted.length / 2))
    return `Did you mean "${nearest.candidate}"?`;
  return `Known: ${known.slice(0, 30).join(', ')}${known.length > 30 ? ', and more' : ''}.`;
}

function distance(from: string, to: string): number {
  let above = Array.from({ length: to.length + 1 }, (_, column) => column);
  for (let row = 0; row < from.length; row++) {
    let left = row + 1;
    above = above.map((up, column, previous) => {
      const diagonal = (previous[column - 1] ?? row) + (from[row] === to[column - 1] ? 0 : 1);
      if (column > 0) left = Math.min(up + 1, left + 1, diagonal);
      return left;
    });
  }
  return above[to.length] ?? 0;
}

export const between = (least: number, most: number): Check<number> =>
  check(
    `a whole number from ${least} to ${most}`,
    (value): value is number => Number.isInteger(value) && Number(value) >= least && Number(value) <= most,
  );
