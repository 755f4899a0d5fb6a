// Jobs in every state, as the old release leaves them, and what is to become of each.

/** Nothing moves in these queues until the test lets it. The old worker does not work `idle`. */
export const QUIET = ['sample', 'idle', 'paused', 'limited'];

export const OLD_QUEUES = ['sample', 'paused', 'limited', 'busy', 'live', 'ticks'];

/** How many of each key's ten jobs the limit lets start. The old release gives `b` an allowance of its own. */
export const ALLOWED = { a: 5, b: 7 };
export const LIMITS = { api: { max: ALLOWED.a, per: '1d' } };

export const TICK = 250;

const RICH = { born: new Date(0), big: 2n ** 70n, text: 'a\0b ü 🌾', tags: new Map([[1, new Set('x')]]) };
const RETRYING = { queue: 'sample', attempts: 2, backoff: '1d' };

/** Adds jobs, and keeps what each acknowledged one is to end as. */
export class Expected extends Map {
  async add(producer, id, data, options, name = 'echo') {
    const holder = await producer.call('add', name, data, { id, ...options });
    this.completes(holder, data);
  }

  completes(id, result) {
    this.set(id, { state: 'completed', result });
  }

  cancelled(id) {
    this.set(id, { state: 'cancelled' });
  }
}

export async function fillSample({ producer, expected, audit, starts }) {
  const add = expected.add.bind(expected, producer);
  const [sample, idle] = [{ queue: 'sample' }, { queue: 'idle' }];
  await add('waiting', RICH, idle);
  await add('large', { text: 'x'.repeat(200_000) }, idle);
  await add('delayed', RICH, { ...sample, delay: '1d' });
  await add('retrying', { fails: 'old' }, RETRYING);
  for (const id of ['completed', 'to remove']) await add(id, RICH, sample);
  for (const id of ['dead', 'to retry']) await add(id, { fails: 'old' }, { ...sample, attempts: 1 });
  for (const id of ['cancelled', 'to cancel']) await add(id, {}, idle);
  await producer.call('cancel', 'cancelled');
  expected.cancelled('cancelled');
  for (const id of ['keyed', 'to replace']) await add(id, { id }, { ...idle, key: id });

  await add('finishing', { gate: 'finishing' }, { queue: 'busy' });
  await add('abandoned', { gate: 'abandoned' }, { queue: 'busy' });
  await add('rerun', { gate: 'rerun' }, { queue: 'busy', key: 'rerun' });

  await producer.call('pause', 'paused');
  // The worker hears of a pause within a second.
  await new Promise((resolve) => setTimeout(resolve, 1200));
  for (let n = 0; n < 30; n++) {
    await add(`paused ${n}`, { turn: (2 - (n % 3)) * 100 + n }, { queue: 'paused', priority: n % 3 });
  }

  await producer.call('limits.set', 'api', 'b', { max: ALLOWED.b });
  for (let n = 0; n < 10; n++) await addLimited(producer, expected, 'a', n);
  for (let n = 0; n < 3; n++) await addLimited(producer, expected, 'b', n);

  const family = async (name, items, options) => {
    const onDone = { job: 'parent', data: { name }, options: sample };
    const ids = await producer.call('addMany', 'echo', items, { ...options, onDone });
    for (const [at, id] of ids.entries()) expected.completes(id, items[at]);
    const { jobs } = await producer.call('list', { name: 'parent', limit: 1 });
    return { ids, ends: (...children) => expected.completes(jobs[0].id, { name, children }) };
  };
  (await family('unstarted', [{}, {}], idle)).ends('completed', 'completed');
  const halfway = await family('halfway', [{ fails: 'old' }, { fails: 'old' }, {}], RETRYING);
  halfway.ends('cancelled', 'completed', 'completed');

  await producer.call('store.set', 'kept', RICH);
  await producer.call('store.set', 'to delete', 1);
  await producer.call('schedule', 'echo', RICH, { id: 'yearly', cron: '0 9 1 1 *', timezone: 'Asia/Tokyo' });
  await producer.call('schedules.pause', 'yearly');

  await audit.until('the old worker runs the sample', async () => {
    const { sample, limited, busy } = (await producer.call('stats')).queues;
    const isAtRest = sample.waiting + sample.running === 0;
    return isAtRest && limited.completed === ALLOWED.a + 3 && busy.running === 3;
  });
  audit.check(
    starts.some(({ id }) => id === 'rerun'),
    'missing',
    'the first run of a rerun',
  );
  await add(undefined, { again: true }, { queue: 'busy', key: 'rerun', onDuplicate: 'rerun' });
  await producer.call('cancel', halfway.ids[0]);
  expected.cancelled(halfway.ids[0]);

  const ticking = { id: 'tick', every: TICK, queue: 'ticks', overlap: 'allow', missed: 'all' };
  await producer.call('schedule', 'echo', {}, ticking);
}

export const addLimited = (producer, expected, key, n) =>
  expected.add(producer, `limited ${key} ${n}`, { key, n }, { queue: 'limited' }, 'limited');

/** All that is at rest, by name, as this producer's release reads it. */
export async function readSample(producer) {
  const read = new Map((await producer.call('records', QUIET)).map((record) => [record.id, record]));
  const { queues } = await producer.call('stats');
  for (const name of [...QUIET, 'backlog']) {
    const { waiting, delayed, dead, added, completed, cancelled, died, paused } = queues[name];
    read.set(`the counts of ${name}`, { waiting, delayed, dead, added, completed, cancelled, died, paused });
  }
  read.set('the schedule', await producer.call('schedules.get', 'yearly'));
  read.set('the value', await producer.call('store.get', 'kept'));
  return read;
}
