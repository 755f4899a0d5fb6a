// What is timed. A queue is what `open` in queues/ returns.
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';

const BULK = 1000;

const perSecond = (count, start) => count / ((performance.now() - start) / 1000);
const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

export async function until(condition) {
  while (!(await condition())) await sleep(2);
}

export async function fill(queue, count) {
  for (let first = 0; first < count; first += BULK) {
    await queue.addMany(Array.from({ length: BULK }, (_, index) => ({ n: first + index })));
  }
}

export async function bulkAdd(queue, count) {
  await fill(queue, 2 * BULK);
  const start = performance.now();
  await fill(queue, count);
  return perSecond(count, start);
}

/** Each adder waits for its job to be stored before it adds the next. The first half second warms up. */
export async function adders(queue, howMany) {
  const addFor = async (milliseconds) => {
    const start = performance.now();
    let count = 0;
    const adder = async () => {
      while (performance.now() - start < milliseconds) await queue.add({ n: count++ });
    };
    await Promise.all(Array.from({ length: howMany }, adder));
    return perSecond(count, start);
  };
  await addFor(500);
  return addFor(2000);
}

/** From the first job until the store has the outcome of the last. */
export async function drain(queue, count, { threads }) {
  let first;
  let ran = 0;
  let sum = 0;
  const start = await queue.work({
    onJob({ n }) {
      first ??= performance.now();
      ran++;
      sum += n;
    },
  });
  if (!threads) await until(() => ran >= count);
  await queue.drained(count);
  const rate = perSecond(count, start ?? first);
  if (!threads) assert.equal(sum, (count * (count - 1)) / 2);
  return rate;
}

/** Works off the first `count` jobs of a longer backlog. */
export async function drainPart(queue, count) {
  let ran = 0;
  const start = await queue.work({ onJob: () => ran++ });
  await until(() => ran >= count);
  return perSecond(ran, start);
}

/** The median milliseconds from the call of `add` to the start of the handler. */
export async function addToStart(queue) {
  let started;
  await queue.work({ idle: true, onJob: () => started(performance.now()) });
  await sleep(200);
  const times = [];
  for (let n = 0; n < 300; n++) {
    const starting = new Promise((resolve) => {
      started = resolve;
    });
    const start = performance.now();
    await queue.add({ n });
    times.push((await starting) - start);
    await sleep(5);
  }
  return median(times.slice(100));
}

/**
 * Keeps a backlog of about 20,000 while a worker drains it. Prints the rate of each tenth of the run, and
 * returns that of the last three as a percentage of that of the first three.
 */
export async function steady(queue, seconds) {
  let added = 0;
  let ran = 0;
  let running = true;
  await queue.work({ onJob: () => ran++ });
  const feeding = (async () => {
    for (; running; added += BULK) {
      await until(() => added - ran < 20_000);
      await fill(queue, BULK);
    }
  })();
  const rates = [];
  while (rates.length < 10) {
    const [start, before] = [performance.now(), ran];
    await sleep(seconds * 100);
    rates.push(Math.round(perSecond(ran - before, start)));
  }
  running = false;
  await feeding;
  console.error(`jobs/s in each tenth: ${rates.join(', ')}`);
  return (100 * median(rates.slice(-3))) / median(rates.slice(0, 3));
}
