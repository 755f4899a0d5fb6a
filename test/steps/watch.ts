import { expect, test } from 'vitest';
import { failureOf, gate, mainJob, openMill } from '../support/mill.ts';
import { failing, range, reaches, suspendedAt } from './support.ts';

export const REPORTING = new URL('./fixtures/reporting.mjs', import.meta.url);

export function brief(event) {
  if (event.type === 'state')
    return [event.state, ...(event.job.waitingFor ?? []).map(({ name }) => name)].join(' ');
  if (event.type === 'step') return `${event.step.name} ${event.step.state}`;
  return event.type === 'log' ? `log ${event.values}` : `${event.percent}% ${event.detail}`;
}

/** Reads until the event that `brief` gives as `last`, or to the end. The watch stays open. */
export async function readOn(events, last) {
  const seen = [];
  for (let next = await events.next(); !next.done; next = await events.next())
    if (seen.push(brief(next.value)) && seen.at(-1) === last) break;
  return seen;
}

const approval = mainJob('approval', async (_, job) => {
  job.log('begun');
  await job.step('split', () => 3);
  job.progress(40, 'split');
  const { value } = await job.waitFor('approved');
  await job.step('publish', () => value);
  job.log('published');
  return value;
});

/** What `steps` and `watch` promise where the job runs. */
export function watch(open) {
  test('steps gives what a job has stored, and the events that it has not read', async () => {
    const child = mainJob('child', (number) => number);
    const flow = mainJob('flow', async (_, job) => {
      await job.step('date', () => new Date(5));
      await job.step('fails', failing('No')).catch(() => {});
      await job.runMany('pages', child, [1, 2]);
      await job.waitFor('late', { timeout: 1 });
      await job.waitFor('first');
      await job.checkpoint({ row: 1n });
      await job.sleep('rest', '1h');
    });
    const mill = await open({ jobs: [flow, child] });
    const { id } = await mill.add(flow);
    await mill.send(id, 'other', new Set([1]));
    await mill.send(id, 'first', 'taken');
    await suspendedAt(mill, id, 'rest');
    const time = expect.any(Number);
    const ended = { state: 'completed', startedAt: time, finishedAt: time };
    expect(await mill.steps(id)).toStrictEqual({
      steps: [
        { kind: 'step', name: 'date', ...ended, value: new Date(5) },
        {
          kind: 'step',
          name: 'fails',
          ...ended,
          state: 'failed',
          error: expect.objectContaining({ message: 'No' }),
        },
        { kind: 'children', name: 'pages', ...ended, children: { job: 'child', count: 2 } },
        { kind: 'event', name: 'late', ...ended, until: time, timedOut: true },
        { kind: 'event', name: 'first', ...ended, value: 'taken' },
        { kind: 'sleep', name: 'rest', state: 'waiting', startedAt: time, until: time },
      ],
      checkpoint: { value: { row: 1n }, at: time },
      unread: [{ name: 'other', value: new Set([1]), sentAt: time }],
    });
    const plain = await mill.add(child, 1);
    expect(await mill.steps(plain.id)).toEqual({ steps: [], checkpoint: undefined, unread: [] });
    expect(await mill.steps('unknown')).toBeUndefined();
  });

  test('children that failed their parent are a failed step, told once', async () => {
    const child = mainJob('child', failing('Broken'), { attempts: 1 });
    const flow = mainJob('flow', (_, job) => job.run('page', child), { attempts: 1 });
    const mill = await open({ jobs: [flow, child] });
    const { id } = await mill.add(flow);
    const seen = await readOn(mill.watch(id));
    expect(seen.filter((line) => line === 'page failed')).toHaveLength(1);
    expect(seen.at(-1)).toBe('dead');
    expect((await mill.steps(id)).steps).toMatchObject([{ state: 'failed', error: { message: 'Broken' } }]);
  });

  test('a watch tells of a suspension after what led to it, and of the end last', async () => {
    const mill = await open({ jobs: approval });
    await mill.pause();
    const { id } = await mill.add(approval);
    const events = mill.watch(id);
    expect(await readOn(events, 'waiting')).toEqual(['waiting']);
    await mill.resume();
    const first = await readOn(events, 'delayed approved');
    expect(first[0]).toBe('running');
    expect(first.slice(1, -1).sort()).toEqual([
      '40% split',
      'approved waiting',
      'log begun',
      'split completed',
    ]);
    await mill.send(id, 'approved', 'yes');
    const rest = (await readOn(events)).filter((line) => line !== 'waiting');
    expect([rest.shift(), rest.pop()]).toEqual(['running', 'completed']);
    expect(rest.sort()).toEqual(['approved completed', 'log begun', 'log published', 'publish completed']);
  });

  test('a watch begins with the present state and all that came before', async () => {
    const mill = await open({ jobs: approval });
    const { id } = await mill.add(approval);
    await suspendedAt(mill, id, 'approved');
    const [state, ...past] = await readOn(mill.watch(id), 'approved waiting');
    expect(state).toBe('delayed approved');
    expect(past).toEqual(expect.arrayContaining(['40% split', 'split completed']));
    await mill.send(id, 'approved', 'yes');
    await mill.result(id);
    const all = [];
    for await (const event of mill.watch(id)) all.push(event);
    expect(all.filter(({ type }) => type === 'state')).toEqual([all.at(-1)]);
    expect(all.at(-1)).toEqual({ type: 'state', state: 'completed', job: await mill.get(id) });
    expect(all.flatMap(({ step }) => step ?? [])).toEqual((await mill.steps(id)).steps);
    expect(all.filter(({ type }) => type === 'log')).toHaveLength(3);
  });

  test('a short job is seen to its end, though no record of it is kept', async () => {
    const short = mainJob('short', (steps, job) => {
      job.log('hello');
      return steps ? job.step('only', () => 1) : 1;
    });
    const mill = await open({ jobs: short, keep: { count: 0 } });
    await mill.pause();
    const added = await mill.addMany(short, [false, true]);
    const watches = added.map(({ id }) => mill.watch(id));
    await Promise.all(watches.map((events) => readOn(events, 'waiting')));
    await mill.resume();
    const [plain, stepped] = await Promise.all(watches.map((events) => readOn(events)));
    expect(plain).toEqual(['running', 'log hello', 'completed']);
    expect(stepped.sort()).toEqual(['completed', 'log hello', 'only completed', 'running']);
  });

  test('a watch ends with a cancellation, a removal, a signal, a break and close', async () => {
    const mill = await open({ jobs: approval });
    const begin = async (options) => {
      const { id } = await mill.add(approval, undefined, { delay: '1h' });
      const events = mill.watch(id, options);
      await readOn(events, 'delayed');
      return { id, events, rest: readOn(events).catch((error) => error) };
    };
    expect(await failureOf(readOn(mill.watch('unknown')))).toMatchObject({ code: 'RESULT_GONE' });
    const controller = new AbortController();
    const [cancelled, removed, left, closed] = await Promise.all(range(4).map(() => begin()));
    const aborted = await begin({ signal: controller.signal });
    await mill.cancel(cancelled.id);
    expect(await cancelled.rest).toEqual(['cancelled']);
    await mill.remove(removed.id);
    expect(await removed.rest).toEqual(['cancelled']);
    await left.events.return();
    expect(await left.rest).toEqual([]);
    controller.abort(new Error('Enough'));
    expect(await aborted.rest).toBe(controller.signal.reason);
    expect(await failureOf(mill.watch(aborted.id, { signal: controller.signal }).next())).toBe(
      controller.signal.reason,
    );
    expect((await mill.get(aborted.id)).state).toBe('delayed');
    await mill.close({ timeout: 0 });
    // In memory, close cancels the job.
    const end = await closed.rest;
    expect(['MILL_CLOSED', 'cancelled']).toContain(end.code ?? String(end));
    expect(mill.errors).toEqual([]);
  });

  test('explain says what a suspended job waits for, and no figure counts it as waiting', async () => {
    const waits = mainJob('waits', (timeout, job) => job.waitFor('go', { timeout }));
    const mill = await open({ jobs: waits });
    const endless = await mill.add(waits, undefined, { ordered: 'key', expiresIn: '1h' });
    const behind = await mill.add(waits, undefined, { ordered: 'key' });
    const timed = await mill.add(waits, '3d');
    await suspendedAt(mill, endless.id, 'go');
    const { dueAt, waitingFor } = await suspendedAt(mill, timed.id, 'go');
    const message = 'Job "waits" is suspended, and waits for the event "go".';
    expect(await mill.explain(endless.id)).toEqual({ reason: 'suspended', message, waitingFor });
    expect(await mill.explain(timed.id)).toEqual({
      reason: 'suspended',
      message: `${message} It goes on in 3d at the latest.`,
      waitingFor,
      until: dueAt,
    });
    expect((await mill.explain(behind.id)).message).toMatch(
      /That job is suspended, and waits for the event "go"\.$/,
    );
    await mill.cancel(behind.id);
    const figures = async () => (await mill.stats()).queues.default;
    await expect
      .poll(figures)
      .toMatchObject({ waiting: 0, running: 0, delayed: 2, oldestAge: 0, attempts: 0, stalled: null });
  });

  test('the detail of progress is in the record and the watch, wherever the job runs', async () => {
    const mill = await open({ jobs: REPORTING });
    for (const place of ['thread', 'process', 'main']) {
      const { id } = await mill.add(`rows in ${place}`, 1000);
      const reports = [];
      for await (const event of mill.watch(id)) if (event.type === 'progress') reports.push(event);
      const detail = { row: 1000, at: new Date(0) };
      expect(reports.at(-1)).toEqual({ type: 'progress', percent: 50, detail });
      expect(await mill.get(id)).toMatchObject({ progress: 50, progressDetail: detail });
    }
  });
}

/** What `watch` promises in a process that does not run the job. */
export function watchElsewhere(server) {
  test('a process that only adds follows a job, and gets each line and step once', async () => {
    const connection = await server.fresh();
    const gates = range(3).map(gate);
    const flow = mainJob('flow', async (_, job) => {
      for (const [round, { opened }] of gates.entries()) {
        await job.step(`round ${round}`, async () => {
          for (const _ of range(2)) job.log(round);
          job.progress(10, round);
          await opened;
        });
      }
      await job.waitFor('go');
      job.log('last');
    });
    const web = await openMill({ connection, work: false });
    const { id } = await web.add(flow);
    const events = web.watch(id);
    const seen = await readOn(events, 'waiting');
    await openMill({ connection, jobs: flow });
    for (const [round, { open }] of gates.entries()) {
      seen.push(...(await readOn(events, `10% ${round}`)));
      open();
    }
    seen.push(...(await readOn(events, 'delayed go')));
    await web.send(id, 'go');
    seen.push(...(await readOn(events)));
    expect(seen.filter((line) => line.startsWith('log'))).toEqual(
      [0, 0, 1, 1, 2, 2, 'last'].map((value) => `log ${value}`),
    );
    expect(seen.filter((line) => /^(round|go)/.test(line))).toEqual([
      ...range(3).map((round) => `round ${round} completed`),
      'go waiting',
      'go completed',
    ]);
    expect(seen.at(-1)).toBe('completed');
  });

  test('a watch ends when its job is removed elsewhere', async () => {
    const connection = await server.fresh();
    const [web, other] = [
      await openMill({ connection, work: false }),
      await openMill({ connection, work: false }),
    ];
    const { id } = await web.add(approval);
    await reaches(other, id, 'waiting');
    const events = web.watch(id);
    await readOn(events, 'waiting');
    await other.remove(id);
    // It may be seen between its cancellation and its removal.
    expect(['RESULT_GONE', 'cancelled']).toContain(await readOn(events).then(String, ({ code }) => code));
  });
}
