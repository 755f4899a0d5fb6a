// A document is split, its pages are read in threads, and it waits for approval. This process serves a page that follows
// it. The work is done in another process, which the page lets you kill at any moment.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createMill } from 'threadmill';
import { createHandler } from 'threadmill/http';
import { publish } from './jobs.mjs';

const folder = mkdtempSync(join(tmpdir(), 'documents-'));
const connection = `sqlite:${join(folder, 'jobs.db')}`;
const mill = await createMill({ jobs: publish, connection, work: false });

let worker;
function startWorker() {
  worker = fork(new URL('worker.mjs', import.meta.url), [connection]);
  worker.on('exit', (code, signal) => {
    console.log(`worker ${worker.pid} ended with ${signal ?? code}`);
    setTimeout(startWorker, 1000);
  });
}
startWorker();

const page = readFileSync(new URL('page.html', import.meta.url));
const api = createHandler(mill, { auth: false, basePath: '/mill' });
const server = createServer((request, response) => {
  if (request.url.startsWith('/mill/')) return api(request, response);
  if (request.method === 'DELETE' && request.url === '/worker')
    return response.end(`${worker.kill('SIGKILL')}`);
  response.writeHead(200, { 'content-type': 'text/html; charset=utf-8' }).end(page);
});
await once(server.listen(0, '127.0.0.1'), 'listening');

async function stop() {
  worker.removeAllListeners('exit').kill('SIGKILL');
  await mill.close();
  rmSync(folder, { recursive: true, maxRetries: 5 });
  process.exit();
}
for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, stop);

console.log(`open http://127.0.0.1:${server.address().port}, and press Ctrl-C to end`);
