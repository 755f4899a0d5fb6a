import { casesFor, conformance, memory } from 'threadmill/testing';
import { expect, test } from 'vitest';

/** The memory driver with one method's arguments bent. */
const bent = (owner, method, bend) => () => {
  const driver = memory();
  const target = owner ? driver[owner] : driver;
  const original = target[method].bind(target);
  target[method] = (first, ...rest) => original(bend(first), ...rest);
  return driver;
};

const each = (fields) => (list) => list.map((item) => ({ ...item, ...fields }));

test.each([
  ['ignores priorities', /^higher priorities/, bent('', 'add', each({ priority: 0 }))],
  ['ignores reruns', /^random calls/, bent('', 'add', each({ rerun: false }))],
  ['ignores caps', /^random calls/, bent('', 'claim', (claim) => ({ ...claim, caps: new Map() }))],
  ['retries at once', /not early$/, bent('', 'settle', each({ delay: 0 }))],
  ['trims young jobs', /minAge/, bent('records', 'trim', (bound) => ({ ...bound, minAge: 0 }))],
  ['wakes no job', /^random calls with events/, bent('', 'settle', each({ wake: undefined }))],
  ['drops no entry', /^writes append/, bent('journals', 'write', each({ drop: [] }))],
  ['swaps blindly', /^racing swaps/, bent('cells', 'swap', each({ expect: undefined }))],
])('the suite fails a driver that %s', async (_, name, make) => {
  const { run } = conformance.find((each) => name.test(each.name));
  await expect(run(make)).rejects.toMatchObject({ code: 'ERR_ASSERTION' });
});

test('a case that does not apply is left out, and fails if it is run anyway', async () => {
  const durable = conformance.find(({ needs }) => needs === 'durable');
  expect(casesFor(memory())).not.toContain(durable);
  await expect(durable.run(memory)).rejects.toThrow('This case needs "durable"');
});
