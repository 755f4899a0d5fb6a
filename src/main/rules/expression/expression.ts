import { createRequire } from 'node:module';
import type * as Acorn from 'acorn';
import { Compiler } from './compiler.js';

const MAX_LENGTH = 4096;

export type Expression = (data: unknown) => unknown;

/** Rules that come with each event are mostly the same few, and parsing costs far more than running. */
const recent = new Map<string, Expression>();
const MAX_RECENT = 1000;

/** Throws a `SyntaxError` if the text is not an expression that rules allow. */
export function compileExpression(source: string): Expression {
  let expression = recent.get(source);
  if (!expression) {
    const evaluate = new Compiler(source).compile(parse(source));
    expression = (data) => evaluate({ data, locals: [], steps: 0 });
    if (recent.size === MAX_RECENT) recent.clear();
    recent.set(source, expression);
  }
  return expression;
}

function parse(source: string): Acorn.Expression {
  if (source.length > MAX_LENGTH) throw new SyntaxError(`It is longer than ${MAX_LENGTH} characters.`);
  // Loaded on first use, and without waiting: `emit` must read its data before the caller can change it.
  const acorn: typeof Acorn = createRequire(import.meta.url)('acorn');
  const [statement, ...more] = acorn.parse(source, { ecmaVersion: 2023 }).body;
  if (statement?.type === 'ExpressionStatement' && more.length === 0) return statement.expression;
  throw new SyntaxError('It must be one expression, such as total > 100.');
}
