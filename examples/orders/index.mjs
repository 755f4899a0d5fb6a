// Rules start the work on an order, and each step adds the next.
import { createMill } from 'threadmill';

const mill = await createMill({
  jobs: new URL('jobs.mjs', import.meta.url),
  rules: [
    { rule: 'true', job: 'validate order' },
    { rule: 'total > 1000', job: 'flag high value' },
    { rule: 'items.length > 10', job: 'flag bulk' },
  ],
});

await mill.emit({ id: 1, total: 500, items: ['lamp'] });
await mill.emit({ id: 2, total: 5000, items: ['piano'] });
await mill.emit({ id: 3, total: 0, items: [] });
await mill.emit({ id: 4, total: 24, items: Array(12).fill('pencil') });
await mill.close();
