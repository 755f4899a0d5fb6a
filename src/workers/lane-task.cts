// Piscina loads its task with `require`, and Node 20 aborts the whole process if a thread is ended while it
// requires an ES module. Importing one is safe.
const laneThread = import('./lane-thread.js');

export = async (opening: Parameters<Awaited<typeof laneThread>['default']>[0]): Promise<string> =>
  (await laneThread).default(opening);
