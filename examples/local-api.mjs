import { once } from 'node:events';
import { createServer } from 'node:http';

/** Stands in for someone else's API: answers each request with what `respond` returns, as JSON. */
export async function localApi(respond) {
  const server = createServer(async (request, response) => {
    try {
      const answer = await respond(new URL(request.url, 'http://localhost'), request);
      response.end(JSON.stringify(answer));
    } catch (error) {
      response.writeHead(503).end(error.message);
    }
  });
  await once(server.listen(0, '127.0.0.1').unref(), 'listening');
  return `http://127.0.0.1:${server.address().port}`;
}
