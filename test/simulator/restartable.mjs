import { parse } from 'acorn';

const isCallOf = (node, name) => node?.type === 'CallExpression' && node.callee.name === name;

const isSymbol = (node) =>
  isCallOf(node, 'Symbol') || (node.callee ?? node).object?.name === 'Symbol' || node.type === 'Literal';

/** The statements that evaluate modules. esbuild wraps those of a module that loads on demand in `__esm`. */
function moduleStatements(statement) {
  const wrapper = statement.declarations?.[0].init;
  return isCallOf(wrapper, '__esm')
    ? [statement, ...wrapper.arguments[0].properties[0].value.body.body]
    : [statement];
}

/** What a statement gives to module variables, as pairs of a name and a value. */
function bindingsOf({ declarations = [], expression }) {
  if (expression?.operator === '=') return [[expression.left, expression.right]];
  return declarations.flatMap(({ id, init }) => (init ? [[id, init]] : []));
}

function namesIn(pattern) {
  if (!pattern) return [];
  if (pattern.type === 'Identifier') return [pattern.name];
  const parts = pattern.properties ?? pattern.elements ?? [pattern.argument ?? pattern.left ?? pattern.value];
  return parts.flatMap(namesIn);
}

/**
 * Rewrites a bundle as the body of a function, which returns `{ start, clear }`. `start(node)` evaluates the modules
 * with the `globals` of `node`, and returns their exports. `clear` drops all but what holds no state: functions, symbols,
 * and classes without static fields. So V8 keeps its types and its optimized code for the next start.
 */
export function restartable(bundle, globals) {
  const { body } = parse(bundle, { ecmaVersion: 'latest' });
  const declared = body.flatMap(({ declarations = [] }) => declarations.flatMap(({ id }) => namesIn(id)));
  const kept = new Set();
  const isKept = ({ type, name }) =>
    type === 'Identifier' && (declared.includes(name) ? kept.has(name) : !globals.includes(name));
  const hasNoState = (value) =>
    value.type === 'ClassExpression'
      ? (!value.superClass || isKept(value.superClass)) &&
        value.body.body.every(
          (member) =>
            !(member.static && member.type === 'PropertyDefinition') &&
            (!member.computed || isKept(member.key) || isSymbol(member.key)),
        )
      : value.type === 'ArrowFunctionExpression' || (value.type === 'CallExpression' && isSymbol(value));

  const edits = [];
  for (const [id, value] of body.flatMap(moduleStatements).flatMap(bindingsOf)) {
    if (!declared.includes(id.name) || !hasNoState(value)) continue;
    kept.add(id.name);
    const at = bundle.indexOf('=', id.end);
    edits.push([at, at, '??']);
  }
  const functions = body.filter(({ type }) => type === 'FunctionDeclaration');
  for (const { start, end } of functions) edits.push([start, end, '']);
  for (const { start, end, kind } of body.filter(({ declarations }) => declarations))
    edits.push([start, start + kind.length, '('], [end - 1, end, ');']);

  let [evaluation, from] = ['', 0];
  for (const [start, end, text] of edits.sort(([a], [b]) => a - b)) {
    evaluation += bundle.slice(from, start) + text;
    from = end;
  }
  return `'use strict';
    var ${globals}, module;
    const modules = (() => {
      var ${declared};
      ${functions.map(({ start, end }) => bundle.slice(start, end)).join('\n')}
      return {
        evaluate() { ${evaluation}${bundle.slice(from)} },
        clear() { ${declared.map((name) => (kept.has(name) ? '' : `${name} = undefined;`)).join('')} },
      };
    })();
    return {
      start(node) {
        ({ ${globals} } = node);
        module = {};
        modules.evaluate();
        return module.exports;
      },
      clear() {
        ({ ${globals}, module } = {});
        modules.clear();
      },
    };`;
}
