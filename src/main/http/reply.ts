/** An answer, before it is written to a socket or made a `Response`. */
export class Reply {
  constructor(
    readonly status: number,
    readonly headers: Readonly<Record<string, string>>,
    readonly body: string | Uint8Array<ArrayBuffer> | ReadableStream<Uint8Array> | null,
  ) {}
}

/** Jobs' data must not be cached, and no browser may take it for anything but what it is. */
export const headersFor = (type: string) => ({
  'content-type': type,
  'cache-control': 'no-store',
  'x-content-type-options': 'nosniff',
});

/** The last two keep proxies and compression from holding events back. */
export const STREAM_HEADERS = {
  ...headersFor('text/event-stream'),
  'cache-control': 'no-store, no-transform',
  'x-accel-buffering': 'no',
};

const JSON_HEADERS = headersFor('application/json');

export const json = (value: unknown, status = 200, headers?: Record<string, string>): Reply =>
  new Reply(status, headers ? { ...JSON_HEADERS, ...headers } : JSON_HEADERS, JSON.stringify(value));
