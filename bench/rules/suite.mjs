// Rules beside two other engines. Each gets the same rules in its own language, and the same events.
import assert from 'node:assert/strict';

export const contenders = [
  { name: 'threadmill', role: 'ours', open: threadmill },
  { name: 'json-logic-js', role: 'peer', open: jsonLogic },
  { name: 'json-rules-engine', role: 'peer', open: rulesEngine },
];

const above = (field, value) => ({
  text: `${field} > ${value}`,
  logic: { '>': [{ var: field }, value] },
  condition: { ...factOf(field), operator: 'greaterThan', value },
  holds: (event) => read(event, field) > value,
});

const equals = (field, value) => ({
  text: `${field} === '${value}'`,
  logic: { '===': [{ var: field }, value] },
  condition: { ...factOf(field), operator: 'equal', value },
  holds: (event) => read(event, field) === value,
});

const among = (field, values) => ({
  text: `${JSON.stringify(values)}.includes(${field})`,
  logic: { in: [{ var: field }, values] },
  condition: { ...factOf(field), operator: 'in', value: values },
  holds: (event) => values.includes(read(event, field)),
});

const both = (...parts) => ({
  text: parts.map(({ text }) => text).join(' && '),
  logic: { and: parts.map(({ logic }) => logic) },
  condition: { all: parts.map(({ condition }) => condition) },
  holds: (event) => parts.every(({ holds }) => holds(event)),
});

const read = (event, field) => field.split('.').reduce((value, key) => value[key], event);

function factOf(field) {
  const [fact, path] = field.split('.');
  return path ? { fact, path } : { fact };
}

const times = (length, make) => Array.from({ length }, (_, n) => make(n));
const COUNTRIES = ['DE', 'FR', 'PT', 'US', 'JP', 'BR', 'IN'];

const sensors = {
  rules: [
    above('temperature', 30),
    above('temperature', 38),
    above('humidity', 80),
    above('humidity', 95),
    both(above('temperature', 28), above('humidity', 70)),
  ],
  events: times(1000, (n) => ({ temperature: (n * 7) % 41, humidity: (n * 13) % 101 })),
};

const orders = {
  rules: times(100, (n) =>
    both(
      above('total', n * 40),
      among('customer.country', COUNTRIES.slice(n % 5, (n % 5) + 3)),
      equals('customer.tier', n % 2 ? 'gold' : 'plain'),
      above('items.length', n % 6),
    ),
  ),
  events: times(100, (n) => ({
    total: (n * 397) % 5000,
    customer: { country: COUNTRIES[n % 7], tier: n % 3 ? 'plain' : 'gold' },
    items: times(n % 12, (sku) => ({ sku })),
  })),
};

const rate = { unit: 'events/s', target: { ratio: 2 } };

export const scenarios = [
  { name: '5 sensor rules', ...rate, measure: matching(sensors) },
  { name: '100 order rules of 4 conditions', ...rate, measure: matching(orders) },
];

function matching({ rules, events }) {
  const expected = events.flatMap((event) => rules.filter(({ holds }) => holds(event))).length;
  return async (contender) => {
    const countMatches = await contender.open(rules);
    const runFor = async (milliseconds) => {
      const start = performance.now();
      let done = 0;
      for (; performance.now() - start < milliseconds; done += events.length) {
        assert.equal(await countMatches(events), expected);
      }
      return done / ((performance.now() - start) / 1000);
    };
    await runFor(200);
    return runFor(500);
  };
}

async function threadmill(rules) {
  const { createMill } = await import('threadmill');
  const mill = await createMill({
    work: false,
    rules: rules.map(({ text }) => ({ rule: text, job: 'job' })),
  });
  return (events) => events.reduce((sum, event) => sum + mill.rules.match(event).matches.length, 0);
}

async function jsonLogic(rules) {
  const { default: engine } = await import('json-logic-js');
  const matches = (event) => rules.filter(({ logic }) => engine.apply(logic, event));
  return (events) => events.reduce((sum, event) => sum + matches(event).length, 0);
}

async function rulesEngine(rules) {
  const { Engine } = await import('json-rules-engine');
  // A plain lookup is much faster than the JSONPath that it uses by default.
  const engine = new Engine([], { pathResolver: (fact, path) => fact[path] });
  for (const { condition } of rules) {
    engine.addRule({ conditions: condition.all ? condition : { all: [condition] }, event: { type: 'job' } });
  }
  return async (events) => {
    let sum = 0;
    for (const event of events) sum += (await engine.run(event)).events.length;
    return sum;
  };
}
