import { convertible, type Evaluate, isComposite, type Scope, spend } from './scope.js';

/** The types say number for the compiler's sake; JavaScript applies its own conversions to the rest. */
const operand = (value: unknown, scope: Scope): number =>
  typeof value === 'number' ? value : (convertible(value, scope) as number);

/** A BigInt grows without bound under arithmetic, so it may only be compared. */
function term(value: unknown, scope: Scope): number {
  if (typeof value === 'bigint')
    throw new TypeError('A rule does arithmetic on a BigInt only through Number().');
  return operand(value, scope);
}

function identical(left: unknown, right: unknown, scope: Scope): boolean {
  if (typeof left === 'string' && typeof right === 'string')
    spend(scope, Math.min(left.length, right.length));
  return left === right;
}

function alike(left: unknown, right: unknown, scope: Scope): boolean {
  if (left == null || right == null) return left == null && right == null;
  if (isComposite(left) && isComposite(right)) return left === right;
  // biome-ignore lint/suspicious/noDoubleEquals: this is the rule's own `==`
  return operand(left, scope) == operand(right, scope);
}

/** Each operator has a closure of its own, so that the engine can specialise it. */
export const BINARY: Partial<Record<string, (left: Evaluate, right: Evaluate) => Evaluate>> = {
  '&&': (a, b) => (scope) => a(scope) && b(scope),
  '||': (a, b) => (scope) => a(scope) || b(scope),
  '??': (a, b) => (scope) => a(scope) ?? b(scope),
  '===': (a, b) => (scope) => identical(a(scope), b(scope), scope),
  '!==': (a, b) => (scope) => !identical(a(scope), b(scope), scope),
  '==': (a, b) => (scope) => alike(a(scope), b(scope), scope),
  '!=': (a, b) => (scope) => !alike(a(scope), b(scope), scope),
  '<': (a, b) => (scope) => operand(a(scope), scope) < operand(b(scope), scope),
  '<=': (a, b) => (scope) => operand(a(scope), scope) <= operand(b(scope), scope),
  '>': (a, b) => (scope) => operand(a(scope), scope) > operand(b(scope), scope),
  '>=': (a, b) => (scope) => operand(a(scope), scope) >= operand(b(scope), scope),
  '+': (a, b) => (scope) => term(a(scope), scope) + term(b(scope), scope),
  '-': (a, b) => (scope) => term(a(scope), scope) - term(b(scope), scope),
  '*': (a, b) => (scope) => term(a(scope), scope) * term(b(scope), scope),
  '/': (a, b) => (scope) => term(a(scope), scope) / term(b(scope), scope),
  '%': (a, b) => (scope) => term(a(scope), scope) % term(b(scope), scope),
  '**': (a, b) => (scope) => term(a(scope), scope) ** term(b(scope), scope),
};

export const UNARY: Partial<Record<string, (argument: Evaluate) => Evaluate>> = {
  '!': (a) => (scope) => !a(scope),
  '-': (a) => (scope) => -operand(a(scope), scope),
  '+': (a) => (scope) => +operand(a(scope), scope),
  typeof: (a) => (scope) => typeof a(scope),
};
