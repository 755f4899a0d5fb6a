import { expect, test } from 'vitest';
import { open, scenario } from './scenario.mjs';

test('a take that stood still past its lease returns only the items that nobody else has taken', () =>
  scenario({ roundTrip: 20, lease: 1000 }, async (world) => {
    const [slow, other] = [await open(world), await open(world)];
    const take = (member, count) => member.call('take', (mill) => mill.buffer('items').take(count));
    const items = ['a', 'b'];
    await slow.call('push', (mill) => mill.buffer('items').push(...items), { items });
    let stalled = false;
    world.on('commit', ({ method, answer }) => {
      if (method === 'claim' && answer.length > 0 && !stalled) slow.process.stall(5000);
      stalled ||= method === 'claim' && answer.length > 0;
    });
    const late = take(slow, 2);
    await world.sleep(4000);
    expect((await take(other, 2)).value).toEqual(items);
    expect((await late).value).toEqual([]);
  }));
