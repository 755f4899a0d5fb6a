// Everything that a rule can call. Nothing here changes a value, and all of it is paid for in steps. That
// leaves out regular expressions, and methods whose result can dwarf their input, such as `repeat`.
import { types } from 'node:util';
import { convertible, kindOf, type Scope, spend } from './scope.js';

type Call<Target> = (target: Target, args: unknown[], scope: Scope) => unknown;
type Callable = (args: unknown[], scope: Scope) => unknown;

const names = (text: string): string[] => text.split(' ');

function convertAll(values: readonly unknown[], scope: Scope): readonly unknown[] {
  for (const value of values) convertible(value, scope);
  return values;
}

/** At worst, a search compares what it seeks at every position. That goes many characters at a time. */
const searchCost = (length: number, sought: unknown): number =>
  typeof sought === 'string' ? length * (1 + (sought.length >> 5)) : length;

/** Takes built-in methods from their prototype, never from the value, and charges for each call first. */
function methods<Target>(prototype: object, list: string, charge: Call<Target>): [string, Call<Target>][] {
  return names(list).map((name) => {
    const method = Reflect.get(prototype, name);
    const call: Call<Target> = (target, args, scope) => {
      charge(target, args, scope);
      return method.apply(target, args);
    };
    return [name, call];
  });
}

const TEXT = new Map([
  ...methods<string>(
    String.prototype,
    'at charAt charCodeAt startsWith endsWith slice substring',
    (_, args, scope) => convertAll(args, scope),
  ),
  ...methods<string>(String.prototype, 'toLowerCase toUpperCase trim trimStart trimEnd', (text, _, scope) =>
    spend(scope, text.length),
  ),
  ...methods<string>(String.prototype, 'includes indexOf lastIndexOf split', (text, args, scope) =>
    spend(scope, searchCost(text.length, convertAll(args, scope)[0])),
  ),
]);

const ITERATING = 'some every filter map find findIndex findLast findLastIndex reduce';

/** The methods whose first argument is an arrow function. */
export const TAKES_FUNCTION = new Set(names(ITERATING));

const LIST = new Map([
  ...methods<unknown[]>(Array.prototype, 'at', (_, args, scope) => convertAll(args, scope)),
  ...methods<unknown[]>(Array.prototype, ITERATING, (list, _, scope) => spend(scope, list.length)),
  ...methods<unknown[]>(Array.prototype, 'slice', (list, args, scope) => {
    convertAll(args, scope);
    spend(scope, list.length);
  }),
  ...methods<unknown[]>(Array.prototype, 'includes indexOf lastIndexOf', (list, [sought, from], scope) => {
    convertible(from, scope);
    spend(scope, searchCost(list.length, sought));
  }),
  ...methods<unknown[]>(Array.prototype, 'join', (list, [separator], scope) => {
    spend(scope, list.length * (4 + String(convertible(separator, scope)).length));
    convertAll(list, scope);
  }),
]);

const DATE = new Map(
  methods<Date>(
    Date.prototype,
    'getTime getUTCFullYear getUTCMonth getUTCDate getUTCDay getUTCHours getUTCMinutes',
    (_, __, scope) => spend(scope, 1),
  ),
);

export const METHOD_NAMES = [...new Set([...TEXT.keys(), ...LIST.keys(), ...DATE.keys()])];

/** A call of one of `METHOD_NAMES` on whatever kind of value turns up. `subject` names it in the error. */
export function methodNamed(name: string, subject: string): Call<unknown> {
  const [onText, onList, onDate] = [TEXT.get(name), LIST.get(name), DATE.get(name)];
  return (target, args, scope) => {
    if (onText && typeof target === 'string') return onText(target, args, scope);
    if (onList && Array.isArray(target)) return onList(target, args, scope);
    if (onDate && types.isDate(target)) return onDate(target, args, scope);
    throw new TypeError(`${subject} is ${kindOf(target)}, so the rule cannot call "${name}" on it.`);
  };
}

const converting =
  (fn: (...args: never[]) => unknown): Callable =>
  (args, scope) =>
    Reflect.apply(fn, undefined, convertAll(args, scope));

const MATH = Object.getOwnPropertyNames(Math).map(
  (name) => [`Math.${name}`, Reflect.get(Math, name)] as const,
);

export const FUNCTIONS = new Map<string, Callable>([
  ...MATH.filter(([, value]) => typeof value === 'function').map(
    ([name, fn]) => [name, converting(fn)] as const,
  ),
  ['Number', converting(Number)],
  ['String', converting(String)],
  ['Boolean', ([value]) => Boolean(value)],
  ['Array.isArray', ([value]) => Array.isArray(value)],
  ['Number.isFinite', ([value]) => Number.isFinite(value)],
  ['Number.isInteger', ([value]) => Number.isInteger(value)],
  ['Number.isNaN', ([value]) => Number.isNaN(value)],
]);

export const CONSTANTS = new Map<string, unknown>([
  ...MATH.filter(([, value]) => typeof value === 'number'),
  ['undefined', undefined],
  ['NaN', Number.NaN],
  ['Infinity', Infinity],
]);
