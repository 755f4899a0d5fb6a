import { once } from 'node:events';
import { createServer, request } from 'node:http';
import { text } from 'node:stream/consumers';
import { serve } from 'threadmill/http';
import { onTestFinished } from 'vitest';
import { open } from '../monitoring/mills.js';

/** Makes requests such as `call('POST /api/jobs', body)`. Unlike fetch, it sends any header it is given. */
export const clientOf =
  (url) =>
  async (route, body?, headers = {}) => {
    const [method, path] = route.split(' ');
    const payload = typeof body === 'string' || Buffer.isBuffer(body) ? body : JSON.stringify(body);
    const type = body === undefined ? {} : { 'content-type': 'application/json' };
    const [response] = await once(
      request(url + path, { method, headers: { ...type, ...headers } }).end(payload),
      'response',
    );
    const answer = await text(response);
    const isJson = answer && response.headers['content-type']?.startsWith('application/json');
    return {
      status: response.statusCode,
      headers: response.headers,
      body: isJson ? JSON.parse(answer) : answer,
    };
  };

/** A host's own server, which ends with the test. */
export async function listen(listener) {
  const server = createServer(listener);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return { server, url: `http://127.0.0.1:${server.address().port}` };
}

export async function served(millOptions = {}, options = {}) {
  const mill = await open(millOptions);
  const server = await serve(mill, { port: 0, ...options });
  onTestFinished(() => server.close());
  return { mill, server, url: server.url, call: clientOf(server.url) };
}

/** The events of a stream, as `[type, data]`. */
export async function* eventsOf(response) {
  let rest = '';
  for await (const chunk of response.body.pipeThrough(new TextDecoderStream())) {
    const frames = (rest + chunk).split('\n\n');
    rest = frames.pop();
    for (const frame of frames) {
      const [, type, data] = /^(?:id: \w+\n)?event: (.*)\ndata: (.*)$/s.exec(frame) ?? [];
      if (type) yield [type, JSON.parse(data)];
    }
  }
}

export async function firstEvent(response, wanted) {
  for await (const [type, data] of eventsOf(response)) if (type === wanted) return data;
}
