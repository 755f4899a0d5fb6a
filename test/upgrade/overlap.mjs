// What goes on while processes of both releases use the store.
import { setTimeout as sleep } from 'node:timers/promises';

export const ORDER_KEYS = ['k0', 'k1', 'k2'];

/** The old producer adds jobs until `stop`, of which some are delayed and some fail once. */
export function startTraffic(producer, expected) {
  const traffic = { acknowledged: 0, refused: [], longestWait: 0 };
  let stopped = false;
  const running = (async () => {
    for (let n = 0; !stopped; n++) {
      const [id, since] = [`live ${n}`, Date.now()];
      const options = { queue: 'live', backoff: 500, ...(n % 5 === 1 && { delay: 500 }) };
      try {
        await expected.add(producer, id, n % 5 === 2 ? { n, fails: 'once' } : { n }, options);
        traffic.acknowledged++;
      } catch (error) {
        if (error.code !== 'ADD_UNCERTAIN') traffic.refused.push(id);
      }
      traffic.longestWait = Math.max(traffic.longestWait, Date.now() - since);
      await sleep(10);
    }
    return traffic;
  })();
  return () => {
    stopped = true;
    return running;
  };
}

/** Adds jobs of the new release to a queue that the old worker works, under a name that it knows. */
export async function addNewJobs(producer, expected) {
  const add = (id, data, options) =>
    expected.add(producer, id, data, { queue: 'live', backoff: 50, ...options });
  await add('new plain', { born: new Date(0) });
  await add('new rerun', { n: 1 }, { key: 'new rerun', onDuplicate: 'rerun' });
  await add(undefined, { id: 'keyed' }, { queue: 'idle', key: 'keyed' });
  for (let n = 0; n < 6; n++) {
    for (const ordered of ORDER_KEYS) {
      const data = { isNew: true, ordered, n, ...(n % 2 === 1 && { fails: 'once' }) };
      await add(`${ordered} ${n}`, data, { ordered, priority: n });
    }
    await add(`tenant ${n}`, { isNew: true, fails: 'once' }, { tenant: `t${n % 2}` });
    await add(`expiring ${n}`, { isNew: true }, { expiresIn: '1d' });
    await add(`sleeping ${n}`, { sleeps: 200 });
  }
}

/** Each other write of the old producer is to take effect if it is acknowledged, and otherwise not. */
export async function tryOldCalls({ old, fresh, expected, audit }) {
  const get = (id) => fresh.call('get', id);
  const attempt = async (call, hasEffect, expect) => {
    const acknowledged = await old.call(...call).then(
      () => true,
      () => false,
    );
    audit.check(acknowledged === (await hasEffect()), 'untrue', call.slice(0, 2).join(' '));
    if (acknowledged) expect?.();
  };
  for (const id of ['to cancel', `${ORDER_KEYS[0]} 0`]) {
    await attempt(
      ['cancel', id],
      async () => (await get(id)).state === 'cancelled',
      () => expected.cancelled(id),
    );
  }
  await attempt(
    ['remove', 'to remove'],
    async () => !(await get('to remove')),
    () => expected.delete('to remove'),
  );
  await attempt(['deadLetters.retry', 'to retry'], async () => {
    const { state, attemptCount } = await get('to retry');
    return state !== 'dead' || attemptCount > 1;
  });
  await attempt(
    ['add', 'echo', { replaced: true }, { queue: 'idle', key: 'to replace', onDuplicate: 'rerun' }],
    async () => 'replaced' in (await get('to replace')).data,
    () => expected.completes('to replace', { replaced: true }),
  );
  await attempt(
    [
      'addMany',
      'echo',
      [{}, {}],
      { queue: 'late', onDone: { job: 'parent', data: {}, options: { queue: 'late' } } },
    ],
    async () => (await fresh.call('records', ['late'])).length > 0,
  );
  await attempt(['pause', 'idle'], async () => (await fresh.call('stats')).queues.idle.paused);
  await attempt(['store.set', 'late', 1], async () => (await fresh.call('store.get', 'late')) === 1);
  await attempt(['store.delete', 'to delete'], async () => !(await fresh.call('store.get', 'to delete')));
  await attempt(['schedules.remove', 'yearly'], async () => !(await fresh.call('schedules.get', 'yearly')));
}
