// Each feature, as the API, HTTP and the command line offer it. Every way gives the same value, `expected`.
// `prepare` is not timed, and what it resolves to is passed on. With `thousands`, the time is divided by it.
import { Readable } from 'node:stream';

export const small = (count) =>
  Array.from({ length: count }, (_, at) => ({ to: `user${at}@example.com`, subject: 'Welcome' }));

const large = Array.from({ length: 10 }, () => ({ rows: small(2000) }));
const [one] = small(1);
const event = { temperature: 32 };

const length = (list) => list.length;
const jobCount = ({ jobs }) => jobs.length;

const stepsAmong = (events) => events.filter(({ type }) => type === 'step').length;

const addMany = (name, items) => ({
  name,
  // moto takes minutes for a thousand messages.
  onBrokers: items.length <= 10,
  repeats: 3,
  expected: items.length,
  api: (mill) => mill.addMany('mail', items).then(length),
  http: async (send) => (await send('POST /jobs/batch', { name: 'mail', items })).ids.length,
  cli: (run) => run(['add', 'mail', '-'], items).then(length),
});

const inBulk = (action, done) => ({
  name: `dead ${action}, per 1,000`,
  repeats: 1,
  prepare: (scene) => scene.replenishDead(),
  thousands: ({ dead }) => dead / 1000,
  expected: ({ dead }) => dead,
  api: (mill) => mill.deadLetters[action]({}),
  http: async (send) => (await send(`POST /dead-letters/${action}`, { all: true })).count,
  cli: async (run) => (await run(['dead', action, '--all']))[0][done],
});

const toggle = (action, undo) => ({
  name: action,
  prepare: ({ mill }) => mill[undo]('other'),
  api: (mill) => mill[action]('other'),
  http: async (send) => void (await send(`POST /queues/other/${action}`)),
  cli: async (run) => void (await run([action, 'other'])),
});

export const FEATURES = [
  {
    name: 'list 100',
    expected: 100,
    api: (mill) => mill.list({ state: 'waiting' }).then(jobCount),
    http: (send) => send('GET /jobs?state=waiting').then(jobCount),
    cli: (run) => run(['jobs', '--state', 'waiting', '--limit', '100']).then(length),
  },
  {
    name: 'list by a rare name',
    expected: 0,
    api: (mill) => mill.list({ name: 'rare' }).then(jobCount),
    http: (send) => send('GET /jobs?name=rare').then(jobCount),
    cli: (run) => run(['jobs', '--name', 'rare']).then(length),
  },
  {
    name: 'search, per 1,000',
    repeats: 1,
    thousands: ({ backlog }) => backlog / 1000,
    expected: 0,
    async http(send) {
      let [found, cursor] = [0, ''];
      do {
        const page = await send(
          `GET /jobs?${new URLSearchParams({ state: 'waiting', search: 'absent', cursor })}`,
        );
        found += page.jobs.length;
        cursor = page.cursor;
      } while (cursor);
      return found;
    },
  },
  {
    name: 'get',
    prepare: ({ middleId }) => middleId,
    expected: 'waiting',
    api: async (mill, id) => (await mill.get(id)).state,
    http: async (send, id) => (await send(`GET /jobs/${id}`)).state,
    cli: async (run, id) => (await run(['show', id]))[0].state,
  },
  {
    name: 'stats',
    expected: true,
    api: async (mill) => (await mill.stats()).waiting > 0,
    http: async (send) => (await send('GET /stats')).waiting > 0,
    cli: async (run) => (await run(['status']))[0].waiting > 0,
  },
  {
    name: 'explain',
    prepare: ({ middleId }) => middleId,
    expected: 'behind',
    api: async (mill, id) => (await mill.explain(id)).reason,
    http: async (send, id) => (await send(`GET /jobs/${id}/explain`)).reason,
    cli: async (run, id) => (await run(['explain', id]))[0].reason,
  },
  {
    name: 'cancel',
    prepare: async ({ mill }) => (await mill.add('mail', one)).id,
    expected: true,
    api: (mill, id) => mill.cancel(id),
    http: async (send, id) => (await send(`POST /jobs/${id}/cancel`)).ok,
    cli: async (run, id) => (await run(['cancel', id]))[0].cancelled === 1,
  },
  {
    name: 'send',
    prepare: (scene) => scene.suspended(0),
    api: (mill, id) => mill.send(id, 'go', event),
    http: async (send, id) => void (await send(`POST /jobs/${id}/events`, { name: 'go', value: event })),
    cli: async (run, id) => void (await run(['send', id, 'go', JSON.stringify(event)])),
  },
  {
    name: 'watch a finished job of 1,000 steps',
    repeats: 3,
    async prepare(scene) {
      const id = await scene.suspended(999);
      await scene.mill.send(id, 'go');
      await scene.mill.result(id);
      return id;
    },
    expected: 1000,
    api: (mill, id) => Readable.from(mill.watch(id)).toArray().then(stepsAmong),
    http: async (send, id) => (await send(`GET /jobs/${id}/watch`)).match(/^event: step$/gm).length,
    cli: (run, id) => run(['watch', id]).then(stepsAmong),
  },
  {
    name: 'dead list 100',
    expected: 100,
    api: (mill) => mill.deadLetters.list().then(jobCount),
    http: (send) => send('GET /dead-letters').then(jobCount),
    cli: (run) => run(['dead', 'list', '--limit', '100']).then(length),
  },
  inBulk('retry', 'retried'),
  inBulk('remove', 'removed'),
  toggle('pause', 'resume'),
  toggle('resume', 'pause'),
  {
    name: 'list 100 schedules',
    expected: 100,
    api: (mill) => mill.schedules.list().then(length),
    http: async (send) => (await send('GET /schedules')).schedules.length,
    cli: (run) => run(['schedules', 'list']).then(length),
  },
  {
    name: 'emit',
    expected: 1,
    api: async (mill) => (await mill.emit(event)).handles.length,
    http: (send) => send('POST /emit', { data: event }).then(jobCount),
    cli: (run) => run(['emit', JSON.stringify(event)]).then(length),
  },
  {
    name: 'add one',
    onBrokers: true,
    expected: 'string',
    api: async (mill) => typeof (await mill.add('mail', one)).id,
    http: async (send) => typeof (await send('POST /jobs', { name: 'mail', data: one })).id,
    cli: async (run) => typeof (await run(['add', 'mail', JSON.stringify(one)]))[0].id,
  },
  addMany('add 1,000 of 50 B', small(1000)),
  addMany('add 10 of 100 KB', large),
];
