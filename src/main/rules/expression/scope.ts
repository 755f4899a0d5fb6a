import { types } from 'node:util';

/** One step is an operation, or a character or list item that an operation passes over. */
const MAX_STEPS = 10_000_000;

/** One evaluation of one expression. */
export interface Scope {
  readonly data: unknown;
  /** The parameters of the arrow functions now running, outermost first. */
  readonly locals: unknown[];
  steps: number;
}

export type Evaluate = (scope: Scope) => unknown;

/** Work is paid for before it is done, so that neither time nor memory can run away. */
export function spend(scope: Scope, steps: number): void {
  scope.steps += steps;
  if (scope.steps > MAX_STEPS) {
    throw new RangeError(`The rule needs more than ${MAX_STEPS.toLocaleString('en')} steps for this data.`);
  }
}

export function kindOf(value: unknown): string {
  if (value === null || value === undefined) return String(value);
  if (Array.isArray(value)) return 'a list';
  return typeof value === 'object' ? 'an object' : `a ${typeof value}`;
}

export const isComposite = (value: unknown): value is object =>
  (typeof value === 'object' && value !== null) || typeof value === 'function';

/**
 * Lets a value be converted as JavaScript would. Lists and objects are not: converting one calls its
 * methods, takes time without bound, and is nearly always a slip such as `items > 3`.
 */
export function convertible(value: unknown, scope: Scope): unknown {
  if (typeof value === 'string') spend(scope, value.length);
  else if (isComposite(value)) {
    if (!types.isDate(value)) throw new TypeError(`The rule uses ${kindOf(value)} as text or as a number.`);
    spend(scope, 100);
  }
  return value;
}

/** Reads only what a value itself holds, which is what keeps every prototype out of reach. */
export function ownField(value: unknown, key: string | number): unknown {
  if (typeof value !== 'object' && typeof value !== 'string') return undefined;
  const fields = value as Record<string, unknown>;
  if (Object.hasOwn(fields, key)) return fields[key];
  if (key === 'length' && types.isTypedArray(value)) return value.length;
  if (key === 'size' && (types.isMap(value) || types.isSet(value))) return value.size;
  return undefined;
}
