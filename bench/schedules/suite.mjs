import assert from 'node:assert/strict';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';

const COUNT = 10_000;

export const contenders = [
  { name: 'memory', role: 'ours', connection: () => 'memory' },
  { name: 'SQLite', role: 'ours', connection: (folder) => `sqlite:${join(folder, `${process.pid}.db`)}` },
];

/** A mill with 10,000 schedules. `optionsOf` gives the timing of each, and `run` gets its runs. */
async function scheduled(connection, optionsOf, run) {
  const { createMill } = await import('threadmill');
  const mill = await createMill({ connection });
  const task = mill.register({ name: 'tick', runIn: 'main', run });
  const ids = Array.from({ length: COUNT }, (_, index) => index);
  await Promise.all(ids.map((id) => task.schedule(id, { id: `s${id}`, ...optionsOf(id) })));
  return mill;
}

/** The longest time from a tick to the start of its run, over one tick of every schedule. */
const worstLateness =
  (optionsOf) =>
  async (contender, { folder }) => {
    const lateness = new Map();
    let from = Infinity;
    const mill = await scheduled(contender.connection(folder), optionsOf, (id, { scheduledFor }) => {
      if (scheduledFor > from && !lateness.has(id)) lateness.set(id, Date.now() - scheduledFor);
    });
    // Ticks that came while the schedules were being made are not on an idle machine.
    from = Date.now() + 1000;
    while (lateness.size < COUNT && Date.now() < from + 20_000) await sleep(100);
    await mill.close();
    assert.equal(lateness.size, COUNT);
    return Math.max(...lateness.values());
  };

export const scenarios = [
  {
    name: 'worst lateness of 10,000 schedules, spread out',
    unit: 'ms',
    better: 'lower',
    target: { atMost: 100 },
    measure: worstLateness((id) => ({ every: 2500 + (id % 2500) })),
  },
  {
    name: 'worst lateness of 10,000 schedules, all due at once',
    unit: 'ms',
    better: 'lower',
    target: { atMost: 100 },
    measure: worstLateness(() => ({ cron: '*/3 * * * * *' })),
  },
  {
    name: 'CPU between the ticks of 10,000 schedules',
    unit: 'ms/s',
    better: 'lower',
    nodeFlags: ['--expose-gc'],
    async measure(contender, { folder }) {
      const mill = await scheduled(contender.connection(folder), () => ({ every: '1h' }), assert.fail);
      globalThis.gc();
      await sleep(1500);
      const before = process.cpuUsage();
      await sleep(2000);
      const { user, system } = process.cpuUsage(before);
      await mill.close();
      return (user + system) / 1000 / 2;
    },
  },
];

export function setUp() {
  const folder = mkdtempSync(join(tmpdir(), 'threadmill-bench-'));
  return { context: { folder }, tearDown: () => rmSync(folder, { recursive: true, force: true }) };
}
