// A cron with seconds reads the size of a queue, and warns above a threshold.
import { createMill, defineJob } from 'threadmill';

const THRESHOLD = 10;

const report = defineJob({ name: 'report', runIn: 'main', queue: 'reports', run() {} });

const monitor = defineJob({
  name: 'monitor',
  runIn: 'main',
  schedule: { cron: process.env.FAST ? '* * * * * *' : '*/30 * * * * *' },
  async run() {
    const { waiting } = (await mill.stats()).queues.reports;
    if (waiting > THRESHOLD) {
      console.log(`warning: ${waiting} reports are waiting`);
      await mill.resume('reports');
    } else {
      console.log(`fine: ${waiting} reports are waiting`);
      // A schedule keeps its program running, and this one has shown enough.
      await mill.schedules.pause('monitor');
    }
  },
});

const mill = await createMill({ jobs: [report, monitor] });
await Promise.all([mill.pause('reports'), mill.addMany(report, Array(25).fill({}))]);
