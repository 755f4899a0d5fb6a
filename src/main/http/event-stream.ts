import { oneOf } from '../../shared/checks.js';
import { Reply, STREAM_HEADERS } from './reply.js';
import type { Context } from './route.js';
import type { Sampler } from './sampler.js';
import type { StreamEvents } from './wire.js';

/** Bytes that may wait for one client. Beyond them its events are dropped, and counted. */
const BACKLOG = 256 * 1024;

const aType = oneOf('stats', 'alert', 'started', 'progress', 'completed', 'retrying', 'dead', 'cancelled');

/** Job events are only for those who ask: each costs the mill a record. */
export function eventStream({ mill, presenter }: Context, sampler: Sampler, list: string): Reply {
  const types = new Set(list.split(',').map((type) => aType(type.trim(), '"types" in the query')));
  const stops: (() => void)[] = [];
  let stopped = false;
  const stop = () => {
    stopped = true;
    for (const each of stops.splice(0)) each();
  };

  function start(controller: ReadableStreamDefaultController<Uint8Array>): void {
    let dropped = 0;
    const isFull = () => (controller.desiredSize ?? 0) <= 0;
    const write = (text: string) => controller.enqueue(Buffer.from(text));
    function send<Type extends keyof StreamEvents>(type: Type, data: () => StreamEvents[Type]): void {
      // An event may have been on its way when the client left.
      if (stopped) return;
      if (isFull()) return void dropped++;
      catchUp();
      write(`event: ${type}\ndata: ${JSON.stringify(data())}\n\n`);
    }
    function catchUp(): void {
      if (dropped > 0) write(`event: dropped\ndata: {"count":${dropped}}\n\n`);
      dropped = 0;
    }

    write(': open\n\n');
    for (const type of types) {
      if (type === 'alert') stops.push(mill.on(type, (alert) => send(type, () => alert)));
      else if (type !== 'stats') stops.push(mill.on(type, (job) => send(type, () => presenter.summary(job))));
    }
    const unfollow = sampler.follow({
      sampled(sample) {
        if (types.has('stats')) send('error' in sample ? 'unavailable' : 'stats', () => sample);
        else if (!isFull()) {
          catchUp();
          // A stream that is silent for long is cut by proxies.
          write(':\n\n');
        }
      },
      ended() {
        if (stopped) return;
        stop();
        controller.close();
      },
    });
    stops.push(unfollow);
  }

  const strategy = new ByteLengthQueuingStrategy({ highWaterMark: BACKLOG });
  return new Reply(200, STREAM_HEADERS, new ReadableStream({ start, cancel: stop }, strategy));
}
