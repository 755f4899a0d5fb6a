// Log lines wait in files, and are removed only once the collector has them.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { createMill } from 'threadmill';
import { localApi } from './local-api.mjs';

let requests = 0;
const collector = await localApi(async (_, request) => {
  const lines = await json(request);
  if (++requests === 2) throw new Error('the collector is restarting');
  console.log(`received lines ${lines[0].number} to ${lines.at(-1).number}`);
});

const dir = mkdtempSync(join(tmpdir(), 'spool-'));
const mill = await createMill();
const spool = mill.buffer('logs', { dir, memory: 2 ** 20, segmentSize: 5 * 2 ** 20 });

await spool.push(...Array.from({ length: 2500 }, (_, index) => ({ number: index + 1, text: 'GET / 200' })));

async function send(lines) {
  const response = await fetch(collector, { method: 'POST', body: JSON.stringify(lines) });
  if (!response.ok) throw new Error(await response.text());
}

mill.on('retrying', ({ error }) => console.log(`will try again: ${error.message}`));
const ship = mill.register({
  name: 'ship logs',
  runIn: 'main',
  backoff: '100ms',
  async run() {
    while ((await spool.consume(1000, send)) > 0);
  },
});

await ship.run(undefined, { attempts: 5 });
console.log(`${await spool.size()} lines left`);
await mill.close();
rmSync(dir, { recursive: true });
