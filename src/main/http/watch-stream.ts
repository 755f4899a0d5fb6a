import { clearInterval, setInterval } from '../../shared/clock.js';
import { toError } from '../../shared/failure.js';
import { Reply, STREAM_HEADERS } from './reply.js';
import { errorBody, isExpected, notFound } from './request-error.js';
import type { Context } from './route.js';
import type { JobState, WatchEvents } from './wire.js';

/** A stream that is silent for long is cut by proxies. */
const KEEP_ALIVE = 15_000;

/**
 * The id of the event that says how the job ended. An `EventSource` reconnects whenever its stream ends, and sends the
 * last id that it got. Only a status other than 200 stops it.
 */
const END = 'end';

const ENDINGS: readonly JobState[] = ['completed', 'dead', 'cancelled'];

const frame = <Type extends keyof WatchEvents>(type: Type, data: WatchEvents[Type], isEnd = false): string =>
  `${isEnd ? `id: ${END}\n` : ''}event: ${type}\ndata: ${JSON.stringify(data)}\n\n`;

async function* framesOf(
  { mill, presenter, internals }: Context,
  { id, name }: { id: string; name: string },
  signal: AbortSignal,
): AsyncGenerator<string> {
  try {
    for await (const event of mill.watch(id, { signal })) {
      const isEnd = event.type === 'state' && ENDINGS.includes(event.state);
      yield frame(event.type, presenter.watched(event, name), isEnd);
    }
  } catch (error) {
    if (signal.aborted) return;
    if (!isExpected(error)) internals.runtime.events.report(toError(error));
    yield frame('unavailable', errorBody(error));
  }
}

/** Follows a job until it ends, the client leaves or the handler is closed. An event is read once the last is sent. */
export async function watchStream(context: Context, id: string, request: Request): Promise<Reply> {
  if (request.headers.get('last-event-id') === END)
    return new Reply(204, { 'cache-control': 'no-store' }, null);
  const { name } = (await context.mill.get(id)) ?? notFound('job', id);
  const stopping = new AbortController();
  const { signal } = stopping;
  const frames = framesOf(context, { id, name }, signal);
  let keepAlive: NodeJS.Timeout | undefined;

  function stop(): void {
    stopping.abort();
    clearInterval(keepAlive);
    void frames.return(undefined);
  }

  function end(controller: ReadableStreamDefaultController): void {
    if (signal.aborted) return;
    stop();
    controller.close();
  }

  const stream = new ReadableStream<Uint8Array>({
    start(controller) {
      const causes = [request.signal, context.closed];
      if (causes.some(({ aborted }) => aborted)) return end(controller);
      for (const cause of causes) cause.addEventListener('abort', () => end(controller), { signal });
      const comment = () => controller.desiredSize === 1 && controller.enqueue(Buffer.from(':\n\n'));
      keepAlive = setInterval(comment, KEEP_ALIVE).unref();
      comment();
    },
    async pull(controller) {
      const { done, value } = await frames.next();
      if (done) end(controller);
      else if (!signal.aborted) controller.enqueue(Buffer.from(value));
    },
    cancel: stop,
  });
  return new Reply(200, STREAM_HEADERS, stream);
}
