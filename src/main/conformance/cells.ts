import assert from 'node:assert/strict';
import type { Cells } from '../drivers/driver.js';
import { always } from './case.js';
import { until } from './probe.js';
import { AWKWARD_JSON, AWKWARD_NAMES, HOUR } from './samples.js';

async function read(cells: Cells, which: Parameters<Cells['read']>[0]): Promise<Record<string, string>> {
  return Object.fromEntries((await cells.read(which)).values);
}

export const cells = [
  always(
    'cells are written, read and deleted, and an empty value is a value',
    async ({ driver: { cells } }) => {
      assert.ok(await cells.swap([]));
      await cells.swap(['a', 'b'].map((key) => ({ key, value: key })));
      await cells.swap([{ key: 'c', value: '' }]);
      assert.deepEqual(await read(cells, ['a', 'c', 'missing']), { a: 'a', c: '' });
      assert.equal(await cells.swap([{ key: 'c', expect: null, value: '1' }]), false);
      assert.ok(await cells.swap([{ key: 'c', expect: '', value: null }]));
      assert.deepEqual(await read(cells, { prefix: '' }), { a: 'a', b: 'b' });
      const { now, values } = await cells.read([]);
      assert.equal(values.size, 0);
      assert.ok(Math.abs(now - Date.now()) < HOUR);
    },
  ),

  always('a swap makes all its changes or none', async ({ driver: { cells } }) => {
    assert.ok(await cells.swap([{ key: 'a', expect: null, value: '1' }]));
    const fresh = { key: 'b', expect: null, value: '2' };
    assert.equal(await cells.swap([fresh, { key: 'a', expect: '0', value: '2' }]), false);
    assert.equal(await cells.swap([fresh, { key: 'missing', expect: '', value: null }]), false);
    assert.deepEqual(await read(cells, { prefix: '' }), { a: '1' });
    assert.ok(await cells.swap([fresh, { key: 'a', expect: '1', value: null }]));
    assert.deepEqual(await read(cells, { prefix: '' }), { b: '2' });
  }),

  always('a cell expires, unless it is written again without a ttl', async ({ driver: { cells } }) => {
    await cells.swap([{ key: 'kept', value: '1', ttl: 50 }]);
    await cells.swap([{ key: 'kept', value: '2' }]);
    await cells.swap([{ key: 'long', value: '1', ttl: 400 * 24 * HOUR }]);
    await cells.swap([{ key: 'short', value: '1', ttl: 60.5 }]);
    await until('the cell expires', async () => (await cells.read(['short'])).values.size === 0);
    assert.deepEqual(await read(cells, { prefix: '' }), { kept: '2', long: '1' });
    assert.equal(await cells.swap([{ key: 'short', expect: '1', value: '2' }]), false);
    assert.ok(await cells.swap([{ key: 'short', expect: null, value: '2' }]));
    assert.deepEqual(await read(cells, ['short']), { short: '2' });
  }),

  always('a prefix is plain text, and keys may be long', async ({ driver: { cells } }) => {
    const keys = [...AWKWARD_NAMES, 'a%', 'ab', 'a\u{10ffff}z', 'a\uffff', 'k'.repeat(2000)];
    await cells.swap(keys.map((key) => ({ key, value: AWKWARD_JSON })));
    for (const prefix of [...keys, 'a', 'a.', '%', '_', '*', 'C', '{']) {
      const expected = keys.filter((key) => key.startsWith(prefix)).map((key) => [key, AWKWARD_JSON]);
      assert.deepEqual(await read(cells, { prefix }), Object.fromEntries(expected));
    }
  }),
];
