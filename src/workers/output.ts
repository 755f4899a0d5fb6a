import type { Lane } from './lane.js';

/**
 * Node sends a thread's output a chunk at a time and waits for each to be acknowledged, so what is pending
 * is lost when the thread ends or never yields. On the lane's port it leaves at once, ahead of the result.
 */
export function forwardOutput(lane: Lane): void {
  for (const stream of ['stdout', 'stderr'] as const) {
    process[stream]._writev = (writes, done) => {
      for (const { chunk, encoding } of writes) {
        const plain = typeof chunk === 'string' && encoding === 'utf8';
        lane.post({
          type: 'output',
          stream,
          chunk: plain ? chunk : new Uint8Array(Buffer.from(chunk, encoding)),
        });
      }
      done();
    };
  }
}
