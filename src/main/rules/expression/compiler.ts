import type { AnyNode, CallExpression, Identifier, MemberExpression, TemplateLiteral } from 'acorn';
import { suggest } from '../../../shared/checks.js';
import { CONSTANTS, FUNCTIONS, METHOD_NAMES, methodNamed, TAKES_FUNCTION } from './library.js';
import { BINARY, UNARY } from './operators.js';
import { convertible, type Evaluate, isComposite, ownField, spend } from './scope.js';

const MAX_DEPTH = 200;

// No name leads out of the data. These are refused all the same, since their author expects them to.
const INTERNALS = new Set(['constructor', 'prototype', '__proto__']);
const GLOBALS = new Set(['process', 'globalThis', 'global', 'require', 'eval', 'Function']);

/** What the links of a chain pass along once a `?.` has met nothing. */
const SKIPPED = Symbol('skipped');

/** Turns a syntax tree into closures. Syntax that has no case here is refused with a `SyntaxError`. */
export class Compiler {
  #depth = 0;
  /** The steps it takes to evaluate once all that was compiled so far. */
  #cost = 0;
  /** The parameters in scope. The place of each is its place in `Scope.locals`. */
  readonly #locals: string[] = [];

  constructor(private readonly source: string) {}

  /** With `optional`, the node may be a field that the data lacks. */
  compile(node: AnyNode, optional = false): Evaluate {
    if (++this.#depth > MAX_DEPTH) throw new SyntaxError(`It is nested more than ${MAX_DEPTH} levels deep.`);
    this.#cost += node.type === 'CallExpression' || node.type === 'ArrayExpression' ? 10 : 1;
    const evaluate = this.#byType(node, optional);
    this.#depth--;
    return evaluate;
  }

  #byType(node: AnyNode, optional: boolean): Evaluate {
    switch (node.type) {
      case 'Literal': {
        if (node.regex)
          this.#refuse(node, 'Use includes, startsWith or endsWith, or a function as the rule.');
        const { value } = node;
        return () => value;
      }
      case 'TemplateLiteral':
        return this.#template(node);
      case 'ArrayExpression': {
        const items = node.elements.map((item) => this.compile(item ?? this.#refuse(node)));
        return (scope) => items.map((item) => item(scope));
      }
      case 'ThisExpression':
        return (scope) => scope.data;
      case 'Identifier':
        return this.#identifier(node, optional);
      case 'MemberExpression':
        return this.#member(node);
      case 'CallExpression':
        return this.#call(node);
      case 'ChainExpression': {
        const chain = this.compile(node.expression);
        return (scope) => {
          const value = chain(scope);
          return value === SKIPPED ? undefined : value;
        };
      }
      case 'UnaryExpression': {
        const operator = UNARY[node.operator] ?? this.#refuse(node);
        return operator(this.compile(node.argument, node.operator === 'typeof'));
      }
      case 'BinaryExpression':
      case 'LogicalExpression': {
        const operator = BINARY[node.operator] ?? this.#refuse(node, `Rules have no "${node.operator}".`);
        const mayLack = node.operator === '??';
        return operator(this.compile(node.left, mayLack), this.compile(node.right, mayLack && optional));
      }
      case 'ConditionalExpression': {
        const test = this.compile(node.test);
        const consequent = this.compile(node.consequent);
        const alternate = this.compile(node.alternate);
        return (scope) => (test(scope) ? consequent(scope) : alternate(scope));
      }
      case 'AssignmentExpression':
        return this.#refuse(node, 'To compare, write ===.');
      default:
        return this.#refuse(node);
    }
  }

  #template({ quasis, expressions }: TemplateLiteral): Evaluate {
    const texts = quasis.map(({ value }) => value.cooked ?? '');
    const values = expressions.map((each) => this.compile(each));
    this.#cost += texts.join('').length;
    return (scope) =>
      values.reduce(
        (text, value, at) => `${text}${convertible(value(scope), scope)}${texts[at + 1]}`,
        texts[0],
      );
  }

  #identifier(node: Identifier, optional: boolean): Evaluate {
    const { name } = node;
    const slot = this.#locals.lastIndexOf(name);
    if (slot >= 0) return (scope) => scope.locals[slot];
    if (CONSTANTS.has(name)) return constant(name);
    if (INTERNALS.has(name)) this.#refuse(node);
    if (GLOBALS.has(name)) this.#refuse(node, `For a field of that name, write this.${name}.`);
    return ({ data }) => {
      if (isComposite(data) && Object.hasOwn(data, name)) return (data as Record<string, unknown>)[name];
      if (optional) return undefined;
      throw new ReferenceError(
        `The data has no field "${name}". If it may be absent, write (${name} ?? null).`,
      );
    };
  }

  #member(node: MemberExpression): Evaluate {
    const builtIn = this.#builtInName(node);
    if (CONSTANTS.has(builtIn)) return constant(builtIn);
    if (FUNCTIONS.has(builtIn)) this.#refuse(node, 'A function can only be called.');
    const name = nameOf(node);
    if (name !== undefined && INTERNALS.has(name)) this.#refuse(node);
    const { optional } = node;
    const object = this.compile(node.object, optional);
    const key = name === undefined ? this.compile(node.property) : undefined;
    const [subject, property] = [this.#text(node.object), this.#text(node.property)];
    return (scope) => {
      const value = object(scope);
      if (value === SKIPPED || (optional && value == null)) return SKIPPED;
      if (value == null)
        throw new TypeError(`${subject} is ${value}, so the rule cannot read ${property} of it.`);
      return ownField(value, key ? String(convertible(key(scope), scope)) : (name as string));
    };
  }

  #call(node: CallExpression): Evaluate {
    const { callee } = node;
    const builtInName = this.#builtInName(callee);
    const builtIn = FUNCTIONS.get(builtInName);
    if (builtIn) {
      const args = node.arguments.map((each) => this.compile(each));
      return (scope) =>
        builtIn(
          args.map((each) => each(scope)),
          scope,
        );
    }
    if (callee.type !== 'MemberExpression' || node.optional) this.#refuse(node);
    if (builtInName.startsWith('Math.')) this.#refuse(callee, suggest(builtInName, [...FUNCTIONS.keys()]));
    const name = nameOf(callee) ?? this.#refuse(callee, 'A method must be called by its name.');
    if (!METHOD_NAMES.includes(name)) this.#refuse(callee, suggest(name, METHOD_NAMES));

    const { optional } = callee;
    const object = this.compile(callee.object, optional);
    const method = methodNamed(name, this.#text(callee.object));
    const args = node.arguments.map((each, at) =>
      at === 0 && TAKES_FUNCTION.has(name) ? this.#arrow(each) : this.compile(each),
    );
    return (scope) => {
      const target = object(scope);
      if (target === SKIPPED || (optional && target == null)) return SKIPPED;
      return method(
        target,
        args.map((each) => each(scope)),
        scope,
      );
    };
  }

  /** A function is only ever a method's argument. It cannot be kept or call itself, so slots can be fixed. */
  #arrow(node: AnyNode): Evaluate {
    if (node.type !== 'ArrowFunctionExpression' || node.async) {
      this.#refuse(node, 'Pass an arrow function, such as item => item.price > 10.');
    }
    const first = this.#locals.length;
    const count = node.params.length;
    const costBefore = this.#cost;
    for (const each of node.params)
      this.#locals.push(each.type === 'Identifier' ? each.name : this.#refuse(each));
    const body = this.compile(node.body);
    this.#locals.length = first;
    const cost = this.#cost - costBefore + count;
    this.#cost = costBefore + 1;
    return (scope) =>
      (...values: unknown[]) => {
        spend(scope, cost);
        for (let at = 0; at < count; at++) scope.locals[first + at] = values[at];
        return body(scope);
      };
  }

  /** A name such as `Number` or `Math.max`, or `''` if the node cannot be one. */
  #builtInName(node: AnyNode): string {
    const root = node.type === 'MemberExpression' ? node.object : node;
    if (root.type !== 'Identifier' || this.#locals.includes(root.name)) return '';
    return node.type === 'MemberExpression' ? `${root.name}.${nameOf(node) ?? ''}` : root.name;
  }

  #text(node: AnyNode): string {
    return JSON.stringify(this.source.slice(node.start, node.end));
  }

  #refuse(node: AnyNode, advice = ''): never {
    throw new SyntaxError(`${this.#text(node)} is not allowed in a rule. ${advice}`.trimEnd());
  }
}

function constant(name: string): Evaluate {
  const value = CONSTANTS.get(name);
  return () => value;
}

/** The property, if the source spells it out. */
function nameOf({ computed, property }: MemberExpression): string | undefined {
  if (!computed && property.type === 'Identifier') return property.name;
  return property.type === 'Literal' && !property.regex ? String(property.value) : undefined;
}
