// Jobs that are added together are all put in order before the first one starts.
import { createMill } from 'threadmill';

const mill = await createMill({ queues: { batch: { concurrency: 1 } } });

const processItem = mill.register({
  name: 'process item',
  runIn: 'main',
  queue: 'batch',
  run: ({ id, urgency }) => console.log(`item ${id} (${urgency})`),
});

const items = [
  { id: 1, urgency: 'high' },
  { id: 2, urgency: 'low' },
  { id: 3, urgency: 'high' },
];
await Promise.all(items.map((item) => processItem.add(item, { priority: item.urgency === 'high' ? 10 : 0 })));
await mill.close();
