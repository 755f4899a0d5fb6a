// A worker that runs until it is signalled, logs to a file, and cleans up as it shuts down.
import { Console } from 'node:console';
import { createWriteStream, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { finished } from 'node:stream/promises';
import { createMill } from 'threadmill';

const folder = mkdtempSync(join(tmpdir(), 'daemon-'));
const logFile = createWriteStream(join(folder, 'worker.log'));

const mill = await createMill({
  jobs: new URL('jobs.mjs', import.meta.url),
  connection: `sqlite:${join(folder, 'jobs.db')}`,
  logger: new Console(logFile),
  keep: { count: 100, age: '1h' }, // `count: 0` drops finished jobs
  async onClose() {
    await finished(logFile.end());
    console.log(`worker.log has:\n${readFileSync(logFile.path, 'utf8')}`);
    rmSync(folder, { recursive: true });
    console.log('cleaned up');
  },
});
for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => mill.close());

const may = await mill.add('build report', { month: 'May' });
await may.result();
console.log('kept:', (await mill.get(may.id)).result);

const june = await mill.add('build report', { month: 'June' }, { delay: '1h' });
console.log('deleted:', await mill.remove(june.id));

const july = mill.run('build report', { month: 'July', stuck: true }, { timeout: '300ms' });
console.log('stopped:', await july.catch((error) => error.code));

console.log('waiting for jobs; press Ctrl-C to end');
