import fc from 'fast-check';
import { createMill } from 'threadmill';
import { afterAll, expect, test } from 'vitest';

const mill = await createMill({ work: false });
afterAll(() => mill.close());

const match = (rule, data = {}) => mill.rules.match(data, { rules: [{ rule, job: 'job' }] });

function holds(rule, data = {}) {
  const { matches, errors } = match(rule, data);
  if (errors[0]) throw errors[0].error;
  return matches.length === 1;
}

const order = {
  total: 1200,
  id: 7n,
  at: new Date('2024-03-09T10:00:00Z'),
  customer: { name: ' Ada ', tags: new Set(['vip']) },
  items: [
    { sku: 'A-1', price: 200, parts: [1, 2] },
    { sku: 'B-2', price: 1000, parts: [] },
  ],
  file: Buffer.from('abc'),
  'content-type': 'text/csv',
  process: 'paint',
};

test.each([
  'total > 1000 && items.length === 2;',
  '(total > 1000) // a comment',
  'items.reduce((sum, item) => sum + item.price, 0) === total',
  'items.some(item => item.parts.some(part => part * item.price === 400))',
  'items.map(total => total.sku).join() === "A-1,B-2" && total === 1200',
  'customer.name.trim().toLowerCase() === "ada"',
  'customer.address?.city.length === undefined',
  'coupon?.code.startsWith("X") === undefined',
  '(discount ?? rebate ?? 5) === 5 && typeof discount === "undefined"',
  'this["content-type"].endsWith("csv") && this.process === "paint"',
  'Math.max(total, 3) === 1200 && Math.floor(Math.PI) === 3',
  'id === 7n && id > 6 && Number(id) + 1 === 8',
  'at.getUTCDay() === 6 && at > 0',
  'file.length === 3 && customer.tags.size === 1',
  'customer != null',
])('%s holds', (rule) => {
  expect(holds(rule, order)).toBe(true);
  expect(holds(`!(${rule.replace(';', '')}\n)`, order)).toBe(false);
});

test.each([
  'constructor',
  'total.constructor',
  'total["constructor"]',
  'items.__proto__',
  'total.constructor.constructor("return 1")()',
  'process.env.HOME',
  'globalThis',
  'require("fs")',
  'import("fs")',
  'import.meta',
  'eval("1")',
  'fetch("x")',
  'Object.keys(this)',
  'new Date()',
  'total = 1',
  'total++',
  'delete customer.name',
  'items.push(1)',
  'items.sort()',
  'items[name]()',
  'items.map(String)',
  'items.map(function () {})',
  'items.map(item => { return item })',
  'items.map(async item => item)',
  'items.map(({ sku }) => sku)',
  '(f => f(f))(f => f(f))',
  'items.includes(item => item)',
  '[...items]',
  '({})',
  'tag`x`',
  '"name" in customer',
  '"x".repeat(1e9)',
  '"x".padEnd(1e9)',
  '"x".replaceAll("", "xx")',
  '/(a+)+$/',
  'name.match("(a+)+$")',
  'Math.max',
  'total; total',
  'while (true) {}',
  'total >',
  ' ',
])('%s is refused before it runs', (rule) => {
  expect(() => match(rule)).toThrow(expect.objectContaining({ code: 'INVALID_OPTION' }));
});

test.each([
  ['status = "paid"', /write ===/],
  ['name.startWith("a")', /Did you mean "startsWith"/],
  ['Math.flor(1)', /Did you mean "Math.floor"/],
  [`${'1 + '.repeat(1100)}1`, /longer than 4096/],
  [`${'!'.repeat(201)}1`, /more than 200 levels/],
  [`${'['.repeat(2000)}${']'.repeat(2000)}`, /more than 200 levels|stack space/],
])('a refusal says what to change (%#)', (rule, message) => {
  expect(() => match(rule)).toThrow(message);
});

test.each([
  ['totl > 1', /no field "totl"/],
  ['toString', /no field "toString"/],
  ['customer.address.city', /"customer.address" is undefined/],
  ['(customer.address?.city).length', /is undefined/],
  ['items > 3', /uses a list as text or as a number/],
  ['total.includes(1)', /"total" is a number/],
  ['id ** 99999999999n', /BigInt/],
])('%s is an error for that data', (rule, message) => {
  expect(() => holds(rule, order)).toThrow(message);
});

test('a computed name reaches no prototype', () => {
  const data = { values: [{}, [], 'text', 1, new Date(), function named() {}] };
  for (const key of ['constructor', '__proto__', 'prototype', 'toString']) {
    expect(holds('values.every(value => value[key] === undefined)', { ...data, key })).toBe(true);
  }
});

test('a function in the data is never called', () => {
  let calls = 0;
  const count = () => ++calls;
  const data = { x: { valueOf: count, toString: count, includes: count } };
  for (const rule of [
    'x + 1',
    'x == 1',
    '[x].join()',
    'x.includes(1)',
    'this[x]',
    'Math.abs(x)',
    '"a".split(x)',
  ]) {
    expect(match(rule, data).errors).toHaveLength(1);
  }
  expect(calls).toBe(0);
});

test.each([
  'list.some(a => list.some(b => list.some(c => false)))',
  'list.reduce(text => text + text, "x")',
  'list.map(a => list.slice())',
  'list.join(text)',
  'list.map(a => text).join()',
  'list.map(a => text.split(""))',
  'list.map(a => text.toUpperCase())',
  'text.lastIndexOf(text.slice(500000) + "b")',
  'list.some(a => text !== text.slice(0))',
  'sparse.includes(1)',
])('%s is stopped at the limit of steps', (rule) => {
  const data = { list: Array(10_000).fill(1), text: 'a'.repeat(1e6), sparse: Array(2 ** 32 - 1) };
  expect(() => holds(rule, data)).toThrow(/more than 10,000,000 steps/);
});

test('a list of a million items is within the limit', () => {
  expect(holds('list.every(item => item.n > 0)', { list: Array(1e6).fill({ n: 1 }) })).toBe(true);
});

const scalar = fc.oneof(
  fc.integer({ min: -5, max: 5 }),
  fc.double(),
  fc.string({ maxLength: 4 }),
  fc.constantFrom(null, undefined, true, false, '1', '', 'ab'),
);
const anyData = fc.record({
  a: scalar,
  b: scalar,
  text: fc.string({ maxLength: 6 }),
  list: fc.array(scalar, { maxLength: 4 }),
  user: fc.option(fc.record({ age: scalar, name: fc.option(fc.string()) })),
  x: scalar,
});

const one = (words) => fc.constantFrom(...words.split(' '));
const code = (strings, ...parts) =>
  fc.tuple(...parts).map((values) => String.raw({ raw: strings }, ...values));

const { value: anyExpression } = fc.letrec((tie) => {
  const [value, text, list] = [tie('value'), tie('text'), tie('list')];
  const size = { maxDepth: 4, depthSize: 'large', depthIdentifier: 'expression' } as const;
  const operator = one('+ - * / % ** < <= > >= == != === !== && || ??');
  return {
    value: fc.oneof(
      size,
      one(
        'a b x 0 1 2.5 "1" "" null undefined true NaN user.age user?.age user?.name?.length user?.name.trim()',
      ),
      text,
      code`(${value} ${operator} ${value})`,
      code`(${value} ${operator} ${value} ${one('+ * < ===')} ${value} || 0)`.filter(
        (each) => !each.includes('??'),
      ),
      code`(${one('! - + typeof')} ${value})`,
      code`(${value} ? ${value} : ${value})`,
      code`${one('Math.max Math.min Math.round Math.abs Number Boolean Number.isInteger')}(${value}, ${value})`,
      code`${text}.${one('includes indexOf lastIndexOf startsWith endsWith at charCodeAt')}(${value})`,
      code`${list}.${one('includes indexOf lastIndexOf at')}(${value})`,
      code`${list}.${one('some every find findIndex findLast findLastIndex')}((x, a) => ${value})`,
      code`${list}.reduce((b, x) => ${value}, ${value})`,
      code`${fc.oneof(list, text)}${one('.length [0] ?.[1] [list.length-1]')}`,
    ),
    text: fc.oneof(
      size,
      one('text "ab"'),
      code`${text}.${one('toUpperCase toLowerCase trim')}()`,
      code`${text}.${one('slice substring')}(${value}, ${value})`,
      code`${list}.join(${value})`,
      code`\`<\${${value}}>\``,
      code`String(${value})`,
    ),
    list: fc.oneof(
      size,
      one('list []'),
      code`[${value}, ${value}]`,
      code`${list}.${one('map filter')}(x => ${value})`,
      code`${list}.slice(${value})`,
      code`${text}.split(${value})`,
    ),
  };
});

test('an expression has the value that JavaScript gives it, or fails where JavaScript does', () => {
  const agrees = fc.property(anyExpression, anyData, (source, data) => {
    fc.pre(source.length < 1900);
    const run = new Function(...Object.keys(data), `return ${source}`);
    let expected: unknown;
    try {
      expected = run(...Object.values(data));
    } catch {
      return match(source, data).errors.length === 1;
    }
    const same =
      'got === expected ? got !== 0 || 1 / got === 1 / expected : got !== got && expected !== expected';
    return holds(`[${source}].every(got => ${same})`, { ...data, expected });
  });
  fc.assert(agrees, { seed: 5, numRuns: 4000 });
});
