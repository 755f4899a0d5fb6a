import { isMainThread } from 'node:worker_threads';
import { defineJob } from 'threadmill';

// An enum cannot be run by stripping types, so this file proves that TypeScript is really compiled.
enum Place {
  Main = 'main',
  Thread = 'thread',
}

export const square = defineJob({
  name: 'square',
  run: ({ n }: { n: number }) => ({ value: n * n, place: isMainThread ? Place.Main : Place.Thread }),
});
