import { once } from 'node:events';
import { defineJob } from 'threadmill';
import { describe, expect, test } from 'vitest';
import { eventually, memory, open, sqliteFile } from './stores.js';

const echo = defineJob({ name: 'echo', runIn: 'main', run: (data, job) => ({ data, queue: job.queue }) });
const watch = defineJob({
  name: 'watch',
  runIn: 'main',
  run: (_, job) => once(job.signal, 'abort').then(() => {}),
});

describe.each([memory, { store: 'SQLite', empty: async () => `sqlite:${sqliteFile()}` }])(
  'on $store',
  ({ empty }) => {
    const opened = async () => open({ connection: await empty(), jobs: [echo, watch] });

    test('presets are created, replaced, listed, counted and removed', async () => {
      const { presets } = await opened();
      await presets.set('b', { job: echo, data: { at: new Date(0) }, description: 'Second' });
      await presets.set('a', { job: 'echo', enabled: false });
      expect(await presets.set('a', { job: 'echo', data: 1 })).toMatchObject({ data: 1, enabled: false });
      expect(await presets.list()).toMatchObject([{ name: 'a' }, { name: 'b', data: { at: new Date(0) } }]);
      expect([await presets.remove('a'), await presets.remove('a')]).toEqual([true, false]);
      expect([await presets.count(), await presets.get('a')]).toEqual([1, undefined]);
    });

    test("a run has the preset's options, and its data under the call's", async () => {
      const { presets } = await opened();
      await presets.set('p', { job: echo, data: { city: 'Oslo', unit: 'C' }, options: { queue: 'slow' } });
      const handle = await presets.add('p', { city: 'Lima' }, { queue: undefined });
      expect(await handle.result()).toEqual({ data: { city: 'Lima', unit: 'C' }, queue: 'slow' });
    });

    test.each(['add', 'start', 'restart'])('%s copies its data at the call', async (call) => {
      const { presets } = await opened();
      await presets.set('p', { job: echo });
      const data = { cities: ['Lima'] };
      const handle = presets[call]('p', data);
      data.cities.pop();
      expect((await (await handle).result()).data).toEqual({ cities: ['Lima'] });
    });

    test('a preset that is unknown or disabled, or names an unknown job, adds nothing', async () => {
      const { presets } = await opened();
      await expect(presets.set('daily', { job: 'ecko' })).rejects.toMatchObject({ code: 'UNKNOWN_JOB' });
      await presets.set('daily', { job: echo });
      await expect(presets.add('dayly')).rejects.toThrow('Did you mean "daily"?');
      await presets.disable('daily');
      for (const call of [presets.add, presets.start, presets.restart])
        await expect(call('daily')).rejects.toThrow('is disabled');
      expect((await presets.listRuns('daily')).jobs).toEqual([]);
      await presets.enable('daily');
      await (await presets.add('daily')).result();
    });

    test('each preset has an atomic run of its own, which ends with it', async () => {
      const mill = await opened();
      const { presets } = mill;
      for (const name of ['a', 'b']) await presets.set(name, { job: watch, data: name });
      const [first] = await Promise.all([
        presets.start('a'),
        presets.start('a'),
        presets.start('b'),
        mill.start(watch),
      ]);
      expect([await presets.countRuns('a'), await presets.countRuns()]).toEqual([1, 2]);

      await presets.set('a', { job: watch, data: 'changed' });
      const second = await presets.restart('a');
      await eventually(async () =>
        expect(await mill.get(second.id)).toMatchObject({ state: 'running', data: 'changed' }),
      );
      expect(await mill.get(first.id)).toMatchObject({ state: 'cancelled' });

      expect([await presets.stop('a'), await presets.stop('a')]).toEqual([true, false]);
      await presets.remove('b');
      expect((await mill.list({ state: 'cancelled' })).jobs).toHaveLength(3);
      expect(await mill.count(watch)).toBe(1);
    });

    test('a stop does not overtake the start before it', async () => {
      const { presets } = await opened();
      await presets.set('p', { job: watch });
      const [, stopped] = await Promise.all([presets.start('p'), presets.stop('p')]);
      expect([stopped, await presets.countRuns('p')]).toEqual([true, 0]);
    });

    test("pages of runs hold each of the preset's once, and no other", async () => {
      const mill = await opened();
      await mill.presets.set('p', { job: echo });
      const ids = [];
      for (let index = 0; index < 11; index++) {
        ids.unshift((await mill.presets.add('p', index)).id);
        await mill.addMany(echo, Array(index).fill(0));
      }
      const pages = [];
      let cursor: string | undefined;
      do {
        const page = await mill.presets.listRuns('p', { limit: 4, cursor });
        pages.push(page.jobs.map(({ id }) => id));
        cursor = page.cursor;
      } while (cursor);
      expect(pages).toEqual([ids.slice(0, 4), ids.slice(4, 8), ids.slice(8)]);
    });
  },
);
