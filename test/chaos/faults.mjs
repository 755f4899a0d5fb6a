import { setTimeout as sleep } from 'node:timers/promises';
import { StoreError } from 'threadmill';
import { intercept } from '../support/drivers.mjs';
import { machineTime, note } from './ledger.mjs';
import { reach } from './traps.mjs';

/** The share of calls that fail before they reach the store, and again of those that fail after their commit. */
const FAILING = 0.02;

/** The share of settlements that arrive after their lease has run out. */
const LATE = 0.003;

/** Makes a sound driver's calls fail or dawdle as a network would, for as long as `stormy` says. */
export function addFaults(driver, { random, lease, stormy }) {
  const mayFail = (when) => {
    if (!stormy() || random() >= FAILING) return;
    note({ kind: 'failed call' });
    throw new StoreError(`The call was made to fail ${when} its commit.`, { transient: true });
  };
  const flaky = async (method, ...args) => {
    mayFail('before');
    const answer = await method(...args);
    mayFail('after');
    return answer;
  };
  intercept(driver, { add: flaky, claim: flaky, extend: flaky, settle: flaky, poll: flaky });
  intercept(driver.journals, { write: flaky, post: flaky, read: flaky });
  intercept(driver.records, { cancel: flaky });
  intercept(driver, {
    async settle(settle, ...args) {
      if (stormy() && random() < LATE) await sleep(2 * lease);
      return settle(...args);
    },
  });
}

/** Writes claims, and the results that are offered under them, in the ledger. */
export function addWitness(driver, onClaim) {
  intercept(driver, {
    async claim(claim, request) {
      const asked = machineTime();
      const claimed = await claim(request);
      if (claimed.length === 0) return claimed;
      const jobs = claimed.map(({ id, token, lost }) => ({ id, token, lost }));
      note({ kind: 'claimed', asked, answered: machineTime(), jobs, seat: process.env.CHAOS_SEAT });
      onClaim();
      return claimed;
    },
    settle(settle, settlements, parks) {
      const jobs = settlements
        .filter(({ state }) => state === 'completed')
        .map(({ job, result }) => ({ id: job.id, token: job.token, result: JSON.parse(result) }));
      note({ kind: 'offered', at: machineTime(), jobs });
      return settle(settlements, parks);
    },
  });
}

const headOf = ({ text }) => JSON.parse(text.split('\n')[0]);

/** The results of `job.step` that these writes hold. */
const stepsIn = (writes) =>
  writes.flatMap(({ job: { id, token }, entries }) =>
    entries.flatMap((entry) => {
      const { kind, state, name } = headOf(entry);
      if (kind !== 'step' || state !== 'completed') return [];
      return { id, token, name, value: JSON.parse(entry.text.split('\n')[1]) };
    }),
  );

/** Writes in the ledger when a step's result goes to the store. One that the store accepts counts as seen. */
export function addStepWitness({ journals }) {
  intercept(journals, {
    async write(write, writes) {
      const steps = stepsIn(writes);
      for (const step of steps) note({ kind: 'writing', ...step, at: machineTime() });
      const lost = await write(writes);
      for (const step of steps)
        if (!lost.includes(step.id)) note({ kind: 'saw', ...step, at: machineTime() });
      return lost;
    },
  });
}

/** The points at which a trap may be laid that are outside a job's code. */
export function addPoints(driver) {
  const around =
    (applies, before, after) =>
    async (method, first, ...rest) => {
      if (before && applies(first)) reach(before);
      const answer = await method(first, ...rest);
      if (applies(first)) reach(after);
      return answer;
    };
  const hasStep = (writes) => stepsIn(writes).length > 0;
  const hasCheckpoint = (writes) =>
    writes.some(({ entries }) => entries.some((entry) => headOf(entry).type === 'checkpoint'));
  const hasChild = (jobs) => jobs.some(({ parent }) => parent);
  const suspends = (settlements) => settlements.some(({ state }) => state === 'delayed');
  intercept(driver.journals, { write: around(hasStep, 'before a step is stored', 'after a step is stored') });
  intercept(driver.journals, { write: around(hasCheckpoint, undefined, 'after a checkpoint is stored') });
  intercept(driver.records, { cancel: around(() => true, undefined, 'amid a cancellation') });
  intercept(driver, {
    add: around(hasChild, 'before children are added', 'after children are added'),
    settle: around(suspends, 'before a suspension', 'after a suspension'),
  });
}

/** Ways to break a driver on purpose, which show that the audit can fail. */
export const FLAWS = {
  /** Acknowledges the last job of each add without storing it. */
  forgetful: () => ({
    add: (add, jobs, context) => (jobs.length > 1 ? add(jobs.slice(0, -1), context) : []),
  }),
  /** Drops order keys. */
  unordered: () => ({
    add: (add, jobs, context) =>
      add(
        jobs.map((job) => ({ ...job, ordered: '' })),
        context,
      ),
  }),
  /** Stores the jobs of each add last first. They still run one at a time for each order key. */
  reversed: () => ({ add: (add, jobs, context) => add(jobs.toReversed(), context) }),
  /** Is late with its first settlements, takes their leases back meanwhile, and refuses none. */
  unfenced(lease) {
    let late;
    return {
      poll: (poll) => poll(),
      async settle(settle, ...args) {
        late ??= sleep(3 * lease);
        await late;
        await settle(...args);
        return [];
      },
    };
  },
  /** Acknowledges the results of steps without storing them. */
  amnesic: () => ({
    journals: {
      write: (write, writes) =>
        write(
          writes.map((each) => ({
            ...each,
            entries: each.entries.filter((entry) => headOf(entry).kind !== 'step'),
          })),
        ),
    },
  }),
  /** Forgets every ledger of a limit. */
  lenient: () => ({
    cells: {
      swap: async (swap, changes) => changes.some(({ key }) => key.startsWith('limit:')) || swap(changes),
    },
  }),
  /** Stores each event twice. */
  echoing: () => ({
    journals: {
      async post(post, posts, most) {
        const twice = posts.flatMap((each) => [each, { ...each, key: `${each.key} again` }]);
        return (await post(twice, most)).filter((_, index) => index % 2 === 0);
      },
    },
  }),
};
