// A service hands CPU-heavy requests to threads, and cancels one when its client leaves.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { createMill } from 'threadmill';
import { countPrimes } from './jobs.mjs';

const mill = await createMill({ jobs: countPrimes, threads: 1 });

const server = createServer(async (request, response) => {
  const left = new AbortController();
  response.on('close', () => left.abort());
  try {
    response.end(`${await mill.run(countPrimes, request.url.slice(1), { signal: left.signal })}`);
  } catch (error) {
    if (error.code === 'JOB_CANCELLED') console.log('the client left, so its job was cancelled');
    else response.writeHead(error.code === 'INVALID_DATA' ? 400 : 500).end(error.message);
  }
});
await once(server.listen(0, '127.0.0.1'), 'listening');
const url = `http://127.0.0.1:${server.address().port}`;

// This request would hold the only thread for days. Its client gives up once the work has begun.
const client = new AbortController();
mill.on('started', () => client.abort());
await fetch(`${url}/1000000000000`, { signal: client.signal }).catch(() => {});

console.log(`${await (await fetch(`${url}/100000`)).text()} primes below 100000`);
server.close();
await mill.close();
