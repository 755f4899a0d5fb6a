import { expect, onTestFinished, test } from 'vitest';
import { allowErrors } from '../support/errors.ts';
import { STORES } from '../support/stores.ts';
import { audit } from './audit.mjs';
import { runChaos } from './run.mjs';
import { STEP_FAULTS } from './steps.mjs';
import { RATE } from './windows.mjs';

async function runOn(name, options) {
  allowErrors('STORE_FAILED');
  const server = await STORES[name].start();
  onTestFinished(() => server.stop());
  return runChaos(server, { seed: 1, jobs: 2000, flows: 20, kills: 3, traps: 3, lease: 1500, ...options });
}

// Each seed lays its traps at other points, so that the four runs reach them all.
for (const [seed, name] of ['SQLite', 'PostgreSQL', 'Redis', 'MongoDB'].entries()) {
  test.runIf(STORES[name].installed(`The chaos run on ${name}`))(
    `on ${name}, no acknowledged job is lost or run out of order, no stale outcome is accepted, and steps happen once`,
    { timeout: 360_000 },
    async () => {
      const report = await runOn(name, { seed });
      expect(report).toMatchObject({ lost: [], stale: [], unexplained: [], crashes: 0, kills: 3 });
      expect(report).toMatchObject({ misordered: [], overlapping: [], overflowing: [] });
      for (const [fault, title] of Object.entries(STEP_FAULTS)) expect(report[fault], title).toEqual([]);
      expect(report.flows).toBeGreaterThanOrEqual(20);
      expect(Math.min(report.steps, report.events, report.children)).toBeGreaterThan(0);
      expect(report.limited).toBeGreaterThan(100);
      expect(report.ordered).toBeGreaterThan(300);
      expect(report.acknowledged).toBeGreaterThanOrEqual(2000);
    },
  );
}

test.each([
  [['forgetful', 'unordered'], ['lost', 'overlapping'], 0],
  [
    ['unfenced', 'reversed', 'amnesic', 'echoing'],
    ['stale', 'misordered', 'rerun', 'changed', 'misread'],
    24,
  ],
])('the audit catches a driver that is %j', async (flaws, faults, flows) => {
  const report = await runOn('SQLite', { flaws, jobs: 300, flows, kills: 0, traps: 0 });
  for (const fault of faults) expect(report[fault], fault).not.toEqual([]);
});

test('the audit catches one start too many in a window, unless it may have been earlier', () => {
  const overflowing = (firstAsked) => {
    const entries = Array.from({ length: RATE.max + 1 }, (_, id) => [
      { kind: 'claimed', asked: id === 0 ? firstAsked : 1000, answered: 1001, jobs: [{ id, lost: 0 }] },
      { kind: 'limited', id, key: 'key', at: 1002 + id },
    ]);
    return audit(entries.flat(), new Map()).overflowing;
  };
  expect(overflowing(1000)).toEqual([RATE.max]);
  expect(overflowing(1000 - RATE.per)).toEqual([]);
});

test('the audit catches a result kept from an older claim, and a repeat for which no lease ran out', () => {
  const entries = ['older', 'newer'].flatMap((token, time) => [
    { kind: 'claimed', asked: time, answered: time + 0.5, jobs: [{ id: 'job', token, lost: 0 }] },
    { kind: 'started', id: 'job', attempt: 1 },
    { kind: 'offered', jobs: [{ id: 'job', token, result: token }] },
  ]);
  const keeping = (result) => audit(entries, new Map([['job', { state: 'completed', result }]]));
  expect(keeping('older')).toMatchObject({ stale: ['job'], unexplained: ['job'], repeats: 1 });
  expect(keeping('newer')).toMatchObject({ stale: [] });
});

test('the audit counts a job as lost that was given up before its tenth lost lease', () => {
  const givenUpAt = (lost) =>
    audit(
      [
        { kind: 'acknowledged', jobs: ['job'] },
        { kind: 'claimed', jobs: [{ id: 'job', lost }] },
      ],
      new Map([['job', { state: 'dead' }]]),
    );
  expect(givenUpAt(9)).toMatchObject({ lost: ['job'], dead: 0 });
  expect(givenUpAt(10)).toMatchObject({ lost: [], dead: 1 });
});

test('the audit catches a step stored under an older claim, and jobs with steps that end amiss', () => {
  const entries = [
    ...['older', 'newer'].map((token, time) => ({
      kind: 'claimed',
      asked: time,
      answered: time + 0.5,
      jobs: [{ id: 'late', token, lost: time }],
    })),
    { kind: 'writing', id: 'late', token: 'older', name: 'step', value: 1, at: 2 },
    { kind: 'saw', id: 'late', name: 'step', value: 1, at: 3 },
    { kind: 'child', label: 'twin', result: 'of neither' },
  ];
  const flow = (state, parent, label) => ({ state, parent, data: { parts: [], label } });
  const records = {
    asleep: flow('delayed'),
    dead: flow('dead'),
    parent: { state: 'cancelled', data: { parts: [], isDoomed: true } },
    one: flow('cancelled', 'parent', 'twin'),
    other: flow('delayed', 'parent', 'twin'),
  };
  expect(audit(entries, new Map(Object.entries(records)))).toMatchObject({
    unfenced: ['late'],
    doubled: ['one', 'other'],
    mistaken: ['twin'],
    unwoken: ['asleep'],
    orphaned: ['other'],
    misended: ['dead'],
  });
});
