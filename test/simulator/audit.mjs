import assert from 'node:assert/strict';

// Checks that look inside a mill. They must not read its clock, which would change the trace.

/** The values of `State` in src/main/scheduler/states.ts, and the states that a job's permit may have in each. */
const STATES = [
  ['Claimed', [undefined]],
  ['Asking', [undefined, 'asked']],
  ['Ready', ['granted']],
  ['Booked', ['granted']],
  ['Blocked', [undefined]],
  ['Gathering', [undefined]],
  ['Batched', [undefined]],
  ['Handed', ['granted']],
  ['Running', ['started', 'counted']],
  ['Interrupted', ['granted', 'started', 'counted']],
  ['Stopping', ['granted', 'started', 'counted']],
];
const [READY, GATHERING, BATCHED, HANDED, RUNNING, STOPPING] = [2, 5, 6, 7, 8, 10];

/** `turn` is emitted after each event of a process's main thread, once its microtasks have run. */
export function audit(world) {
  world.on('turn', ({ name, mill }) => {
    try {
      for (const { table } of mill ? consumersOf(mill) : []) auditTable(table);
    } catch (error) {
      world.fail('audit', `${name}: ${error.message}`);
    }
  });
}

function consumersOf(mill) {
  const core = mill[Symbol.for('threadmill.core')];
  return core.connections.map((connection) => core.scheduler.consumerOf(connection));
}

/** The code of a batch is told no ids of its jobs, and the ledger needs them. They are in the order of its items. */
export function idsInBatch(mill, id) {
  const [batch] = consumersOf(mill).flatMap(({ table }) => table.get(id) ?? []);
  return batch.items.map(({ job }) => job.id);
}

/** By the prototype of a copy's `Steps`, which outlives its world: the thread that has it now. */
const stepWatches = new WeakMap();

/**
 * No code of a job sees its suspension, or the reading of its steps. Each listener gets the link of a run with steps:
 * `resume` before they are read, and `finish` as the run ends. It may return a callback for when that is done.
 */
export function watchSteps({ Steps: { prototype } }, thread, listeners) {
  const isWatched = stepWatches.has(prototype);
  thread.stepListeners = [listeners, ...(thread.stepListeners ?? [])];
  stepWatches.set(prototype, new WeakRef(thread));
  for (const name of isWatched ? [] : Object.keys(listeners)) {
    const method = prototype[name];
    prototype[name] = function () {
      const { stepListeners } = stepWatches.get(prototype).deref();
      const afterwards = stepListeners.map((each) => each[name](this.link));
      const result = method.call(this);
      for (const callback of afterwards) if (callback) result.then(callback, callback);
      return result;
    };
  }
}

function auditTable(table) {
  // This runs after every event, and `flatMap` takes several times as long as a loop.
  const jobs = [];
  for (const job of table.filter(() => true)) {
    jobs.push(job);
    if (job.members) jobs.push(...job.members);
  }
  auditCounts(table.counts, jobs);
  if (jobs.length === 0) return;
  assert(
    table.running.toArray().every((job, index) => job.state === RUNNING && job.bagIndex === index),
    'The list of running jobs is wrong.',
  );
  const permits = [];
  for (const { permit, callPermits } of jobs) {
    if (permit) permits.push(permit);
    if (callPermits) permits.push(...callPermits.values());
  }
  assert(new Set(permits).size === permits.length, 'A permit has two owners.');
  for (const job of jobs) auditJob(job);
  for (const queue of new Set(jobs.map((job) => job.queue)))
    auditQueue(
      queue,
      jobs.filter((job) => job.queue === queue),
    );
}

function auditCounts(counts, jobs) {
  const found = STATES.map(() => 0);
  for (const { state } of jobs) found[state]++;
  // A job that is stopping leaves the index when it is claimed again.
  const agree = found.every(
    (count, state) => counts[state] === count || (state === STOPPING && counts[state] > count),
  );
  if (!agree) assert.fail(`The counts are ${counts}, but the jobs are ${found}.`);
}

function auditJob(claimed) {
  const { job, state, permit, lane, queue, handler, members, batch, gathering } = claimed;
  if (members && state < STOPPING) assert(members.length > 0, 'A batch is empty.');
  if (state === BATCHED) assert(batch.state < STOPPING, `Job ${job.id} is in a batch that is over.`);
  if (state === GATHERING && gathering)
    assert(gathering.members.has(claimed), `Job ${job.id} gathers nowhere.`);
  const [name, allowed] = STATES[state];
  const isRight = queue.needsPermit(handler) ? allowed.includes(permit?.state) : !permit;
  if (!isRight) assert.fail(`Job ${job.id} is ${name}, and its permit is ${permit?.state}.`);
  if (state <= RUNNING && Boolean(lane) !== state >= HANDED)
    assert.fail(`Job ${job.id} is ${name}, and its lane is wrong.`);
}

function auditQueue(queue, jobs) {
  auditCounts(queue.counts, jobs);
  const queued = jobs
    .filter(({ state }) => state <= READY)
    .sort((a, b) => b.job.priority - a.job.priority || a.turn - b.turn || a.job.position - b.job.position);
  const listed = queue.first(Infinity);
  assert(
    listed.length === queued.length && listed.every((job, index) => job === queued[index]),
    'A queue is out of order.',
  );
  assert(
    queued.every(({ job }) => job.priority >= queue.floor),
    "A job is below its queue's floor.",
  );
  assert(queued.length > 0 || queue.bytes === 0, 'An empty queue counts bytes.');
  assert(queue.vacancies >= 0, 'A queue is past its concurrency.');
  assert(
    queue.rotation || queue.vacancies === 0 || queued[0]?.state !== READY,
    'A job could start, and its queue is forgotten.',
  );
}
