// A process of either release, whose mill its parent calls. It imports no file, so that it can be copied.
import { isDeepStrictEqual } from 'node:util';
import { createMill, defineJob } from 'threadmill';

const isOld = process.argv[2] === 'old';
const gates = new Map();

function noteStart({ id, name, queue }, data) {
  process.send({ start: { id, name, queue, data, at: Date.now() } });
}

async function echo(data, job) {
  noteStart(job, data);
  if (data.fails === 'once' ? job.attempt === 1 : data.fails === 'old' && isOld) throw new Error('No flour');
  if (data.gate && isOld) await new Promise((open) => gates.set(data.gate, open));
  if (data.sleeps && !isOld) await job.sleep('nap', data.sleeps);
  return data;
}

async function parent(data, job) {
  noteStart(job, data);
  const states = [];
  for await (const { state } of job.children()) states.push(state);
  return { ...data, children: states.sort() };
}

const bulkData = (n) => ({ n, to: `customer-${n}@example.com`, subject: `Your order ${n} is on its way` });
const numberOf = (data) => (isDeepStrictEqual(data, bulkData(data.n)) ? data.n : -1);
const bulkRun = [];

const jobs = [
  { name: 'echo', run: echo },
  { name: 'limited', run: echo, limit: { name: 'api', key: (data) => data.key } },
  { name: 'parent', run: parent },
  { name: 'bulk', run: (data) => void bulkRun.push(numberOf(data)) },
].map((job) => defineJob({ ...job, runIn: 'main' }));

let mill;

async function* recordsOf(queue) {
  let cursor;
  do {
    const page = await mill.list({ queue, limit: 1000, cursor });
    yield* page.jobs;
    cursor = page.cursor;
  } while (cursor);
}

const CALLS = {
  async open(options) {
    mill = await createMill({ ...options, jobs });
    mill.on('error', ({ code, message }) => process.send({ error: { code, message } }));
    mill.on('dead', () => {});
  },
  add: async (...args) => (await mill.add(...args)).id,
  addMany: async (...args) => (await mill.addMany(...args)).map(({ id }) => id),
  schedule: async (...args) => void (await mill.schedule(...args)),
  openGate: (name) => gates.get(name)(),
  async records(queues) {
    const records = [];
    for (const queue of queues) for await (const record of recordsOf(queue)) records.push(record);
    return records;
  },
  async fillBacklog(size) {
    for (let from = 0; from < size; from += 5000) {
      const items = Array.from({ length: Math.min(5000, size - from) }, (_, at) => bulkData(from + at));
      await mill.addMany('bulk', items, { queue: 'backlog' });
    }
  },
  /** These two give the backlog's numbers in order, with -1 for a job whose data is not what was added. */
  backlogAsRun: () => bulkRun,
  async backlogAsStored() {
    const numbers = [];
    for await (const { state, data } of recordsOf('backlog'))
      if (state === 'waiting') numbers.push(numberOf(data));
    return numbers.reverse();
  },
};

function call(path, args) {
  if (path in CALLS) return CALLS[path](...args);
  const [part, method] = path.split('.');
  return method ? mill[part][method](...args) : mill[part](...args);
}

process.on('disconnect', () => process.exit(1));
process.on('message', async ({ number, path, args }) => {
  try {
    process.send({ number, value: await call(path, args) });
  } catch ({ code, message }) {
    process.send({ number, refusal: { code, message } });
  }
});
