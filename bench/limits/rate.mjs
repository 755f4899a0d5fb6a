import assert from 'node:assert/strict';
import { createMill, defineJob } from 'threadmill';

const WINDOWS = 5;

/** The share of a queue's rate that a backlog uses: 1 if each job starts one `per` after the one it waited for. */
export async function shareOfRate(connection, rate) {
  const starts = [];
  const job = defineJob({ name: 'call', runIn: 'main', run: () => void starts.push(performance.now()) });
  const mill = await createMill({ connection, jobs: job, queues: { default: { rate } } });
  await mill.addMany(job, Array(WINDOWS * rate.max).fill(0));
  await mill.idle();
  await mill.close();
  const gaps = starts.slice(rate.max).map((time, index) => time - starts[index]);
  assert(Math.min(...gaps) >= rate.per);
  return (rate.per * gaps.length) / gaps.reduce((sum, gap) => sum + gap, 0);
}
