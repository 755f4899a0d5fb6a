import { once } from 'node:events';
import { createServer } from 'node:http';

/**
 * A local API that allows each key `max` requests in any window of `per` milliseconds, and logs arrivals.
 * The key is the path. `max` may be changed while it runs.
 */
export async function startStrictApi({ max, per }) {
  const server = createServer((request, response) => {
    const time = performance.now();
    const key = request.url.slice(1);
    const times = api.accepted.get(key) ?? [];
    api.accepted.set(key, times);
    const wait = (times.at(-api.max) ?? -Infinity) + per - time;
    if (wait > 0) {
      api.refused++;
      response.writeHead(429, { 'retry-after': Math.ceil(wait / 1000) });
    } else times.push(time);
    response.end();
  }).listen({ port: 0, host: '127.0.0.1', backlog: 4096 });
  await once(server, 'listening');

  const api = {
    max,
    url: `http://127.0.0.1:${server.address().port}`,
    /** By key, when the requests that were served arrived. */
    accepted: new Map(),
    /** How many were answered with 429. */
    refused: 0,
    get served() {
      return [...api.accepted.values()].reduce((sum, times) => sum + times.length, 0);
    },
    /** The share of the allowance that was used: 1 if each request came one window after the one it waited for. */
    get share() {
      const gaps = [...api.accepted.values()].flatMap((times) =>
        times.slice(api.max).map((time, index) => time - times[index]),
      );
      return (per * gaps.length) / gaps.reduce((sum, gap) => sum + gap, 0);
    },
    async stop() {
      server.close().closeAllConnections();
      await once(server, 'close');
    },
  };
  return api;
}
