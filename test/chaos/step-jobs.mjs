// Jobs with steps, called flows here. A flow's data lists its parts. Each step and each run has a result of its own.
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { defineJob } from 'threadmill';
import { machineTime, note } from './ledger.mjs';
import { reach } from './traps.mjs';

const ROWS = 3;

/** One run of a flow, which writes what it does and sees in the ledger. */
class Run {
  began = machineTime();

  constructor(job, data) {
    this.job = job;
    this.data = data;
  }

  ran(name) {
    note({ kind: 'ran', id: this.job.id, name, seat: process.env.CHAOS_SEAT, began: this.began });
  }

  saw(name, value) {
    note({ kind: 'saw', id: this.job.id, name, value, at: machineTime() });
  }

  async step(name, work = () => sleep(1)) {
    const value = await this.job.step(name, async () => {
      reach('before a step');
      this.ran(name);
      await work();
      reach('inside a step');
      return randomUUID();
    });
    this.saw(name, value);
  }

  /** The data of a flow that this one adds. No two jobs may have the same `label`. */
  offspring(name, parts) {
    return { label: `${this.job.id}/${name}`, parts, isStuck: this.data.isStuck };
  }

  async children(items, call) {
    const results = await call(items);
    for (const [index, { label }] of items.entries()) note({ kind: 'child', label, result: results[index] });
  }
}

const PARTS = {
  async sequence(run) {
    for (const name of ['first', 'second']) await run.step(name);
  },
  parallel: (run) => Promise.all(['left', 'right'].map((name) => run.step(name))),
  async race(run) {
    const steps = ['hare', 'tortoise'].map((name) => run.step(name).then(() => name));
    run.saw('winner', await Promise.race(steps));
    await Promise.all(steps);
  },
  sleep: (run) => Promise.all([run.job.sleep('nap', 30), run.step('awake')]),
  async rows(run) {
    for (let row = run.job.resumeFrom ?? 0; row < ROWS; row++) {
      run.ran(`row ${row}`);
      await run.job.checkpoint(row + 1);
      run.saw(`row ${row}`);
    }
  },
  /** Its first wait may time out. */
  async events(run) {
    const taken = [];
    for (let nth = 0; !taken.at(-1)?.isLast; nth++) {
      const event = await run.job.waitFor('news', { timeout: nth === 0 ? 30 : undefined });
      run.saw(`wait ${nth}`, event?.value.number);
      if (event) taken.push(event.value);
    }
    note({ kind: 'took', id: run.job.id, numbers: taken.map(({ number }) => number) });
  },
  /** Waits and checkpoints in one loop. */
  async tally({ job }) {
    const taken = job.resumeFrom ?? [];
    while (!taken.at(-1)?.isLast) {
      taken.push((await job.waitFor('news')).value);
      await job.checkpoint(taken);
    }
    note({ kind: 'took', id: job.id, numbers: taken.map(({ number }) => number) });
  },
  children: (run) =>
    run.children([run.offspring('elder', ['grandchild']), run.offspring('younger', [])], (items) =>
      run.job.runMany('children', flowInThread, items),
    ),
  grandchild: (run) =>
    run.children([run.offspring('only', ['stuck'])], async ([item]) => [
      await run.job.run('grandchild', flowOnMain, item),
    ]),
  /** Only a cancellation ends this wait. */
  stuck: ({ job, data }) => data.isStuck && job.waitFor('never'),
  async add(run) {
    const data = run.offspring('added', []);
    await run.step('add', () => run.job.add(flowOnMain, data));
    note({ kind: 'child', label: data.label });
  },
};

async function run(data, job) {
  const run = new Run(job, data);
  for (const part of data.parts) await PARTS[part](run);
  return randomUUID();
}

export const flowInThread = defineJob({ name: 'flow in thread', backoff: 20, run });
export const flowOnMain = defineJob({ name: 'flow on main', runIn: 'main', backoff: 20, run });
