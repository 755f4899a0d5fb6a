import assert from 'node:assert/strict';
import { availableParallelism } from 'node:os';
import { monitorEventLoopDelay } from 'node:perf_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { compressLog } from './compress.mjs';
import { heading, paint, progressBar } from './terminal.mjs';

/** Does the same CPU work on the main thread and on the mill's threads. */
export async function showSpeed(mill, files) {
  const days = Array.from({ length: files }, (_, day) => day);
  heading(`Compressing ${files} generated log files, with ${availableParallelism()} cores`);

  const inline = await timed('inline', files, compressInline(days));
  const milled = await timed('on threads', files, mill.map('compress', days));
  assert.deepEqual(milled.results, inline.results);

  const kilobytes = (field) => Math.round(milled.results.reduce((sum, file) => sum + file[field], 0) / 1024);
  const speedUp = paint('green', `${(inline.seconds / milled.seconds).toFixed(1)}x the speed`);
  console.log(
    `  ${speedUp}, with the same output: ${kilobytes('before')} KB down to ${kilobytes('after')} KB.`,
  );
}

async function* compressInline(days) {
  for (const day of days) {
    // The best that inline code can do for its host: let the event loop turn between files.
    await sleep(1);
    yield compressLog(day);
  }
}

async function timed(label, total, files) {
  const bar = progressBar(label, total);
  const delay = monitorEventLoopDelay({ resolution: 1 });
  const results = [];
  const start = performance.now();
  delay.enable();
  for await (const file of files) {
    results.push(file);
    bar.advance();
  }
  const seconds = (performance.now() - start) / 1000;
  // The monitor learns of the last stall only when its timer next fires.
  await sleep(2);
  delay.disable();
  bar.finish(`${seconds.toFixed(1)} s, worst event loop delay ${Math.round(delay.max / 1e6)} ms`);
  return { results, seconds };
}
