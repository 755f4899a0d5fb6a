// `register` gives a task that runs once or on a cron. Its logs and progress are kept in its record.
import { createMill } from 'threadmill';

const mill = await createMill();
mill.on('progress', ({ name, progress }) => console.log(`${name}: ${progress}%`));

const backUp = mill.register({
  name: 'back up',
  runIn: 'main',
  run({ tables }, job) {
    job.info('copying', tables, { compressed: true });
    job.progress(40);
    job.warn('rows left out:', 2n);
    return tables.length;
  },
});

const once = await backUp.add({ tables: ['users', 'orders'] });
await once.result();
for (const { level, values } of (await mill.get(once.id)).logs) console.log(level, ...values);

const { id, nextAt } = await backUp.schedule({ tables: ['users'] }, { cron: '0 * * * *' });
console.log(`next run at ${new Date(nextAt).toISOString()}`);
console.log('cancelled:', await mill.schedules.remove(id));
await mill.close();
