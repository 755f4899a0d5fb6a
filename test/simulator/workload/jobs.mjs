import { idsInBatch, watchSteps } from '../audit.mjs';
import { callAs } from './plugin.mjs';
import { Stepper } from './steps.mjs';

/**
 * The code of simulated jobs. A request has a *step* for each of its runs, the last one repeating:
 *
 * - `takes`: milliseconds. Without it the job is synchronous.
 * - `ticks`: how many microtasks it lets pass first, so that it may end between any two steps of the mill.
 * - `by`: how it spends them. `awaiting` follows its signal, and `ignoring` does not. In a thread, `working`
 *   blocks and looks at `isRunning` now and then, and `spinning` blocks and never looks.
 * - `ends`: `returning`, `throwing`, `permanent`, `deferring` (for `pause` ms), `exiting` its thread, or `killing`
 *   its process.
 * - `reports`: it logs and reports progress. `adds`: a request to add. `throttles`: `{ limit, takes, pause }`.
 * - `charges`: the true cost under its first limit, which it gives at its end.
 * - `retires`: it asks for its thread to be replaced. `yields`: the bytes of its result.
 * - `streams`: `{ count, bytes, gap }`. It first yields that many items of that size, resting `gap` ms at every seventh.
 *
 * A request with a `program` follows that first, in each run.
 *
 * In a batch, the first job's step is that of the call. If it fails and its tag is even, it throws for all.
 */

const never = () => new Promise(() => {});

/** The definitions of a world's setup, for one thread. `threadmill` and `node` are that thread's own. */
export function defineJobs(threadmill, thread, node) {
  const { world, member } = thread.process;
  const { ledger } = world;

  /** By their signal, the runs that follow a program. */
  const stepping = new WeakMap();
  /**
   * By signal: when a run began to read its steps, and if it had started, in which async context. Here no promise
   * carries that to the code.
   */
  const resumes = new WeakMap();
  const { snapshot } = node.require('async_hooks');
  watchSteps(threadmill, thread, {
    resume: ({ signal, limited }) =>
      void resumes.set(signal, { at: world.time, context: !limited && snapshot() }),
    finish({ signal }) {
      const run = stepping.get(signal);
      if (!run) return undefined;
      ledger.end(run, 'suspended');
      run.awaitsSteps = true;
      return () =>
        thread.alive &&
        Object.assign(run, { awaitsSteps: false, stepsEndedAt: world.time, endedInEvent: world.events });
    },
  });

  function perform(data, job) {
    const request = ledger.requests[data.tag];
    // The microtasks of an event go on after its thread has ended, and the mill then sees a start.
    request.seemsStarted ||= !thread.alive;
    if (!thread.alive) return never();
    const { program, options } = request;
    // The earlier data of a job with a key may have had a program.
    const { at, context } = ((program || options.key) && resumes.get(job.signal)) || {};
    return follow(ledger.begin(thread, data, job, at), job, context);
  }

  function performBatch(items, job) {
    if (!thread.alive) return never();
    return follow(ledger.beginBatch(thread, items, idsInBatch(member.mill, job.id))[0], job);
  }

  function follow(run, job, context) {
    const { takes, ticks, adds, throttles, reports, retires } = run.step;
    run.resume = context || snapshot();
    if (retires) job.retireThread();
    if (reports) {
      job.log('began');
      job.progress(50);
    }
    if (run.step.streams) return generate(run, job);
    return takes || ticks || adds || throttles || run.request.program
      ? performSlowly(run, job)
      : finish(run, job);
  }

  function listen(run, job) {
    job.signal.addEventListener('abort', () => {
      for (const each of run.company) {
        each.toldAt = world.time;
        world.emit('told', each);
      }
    });
  }

  async function* generate(run, job) {
    const { count, bytes = 0, gap } = run.step.streams;
    let n = 0;
    listen(run, job);
    try {
      for (; n < count; n++) {
        if (gap && n % 7 === 0) await wait(gap, job.signal);
        if (!thread.alive) await never();
        run.yielded = n + 1;
        world.emit('yield', run);
        yield { run: run.earlier.length, n, bytes: n % 5 === 0 ? Buffer.alloc(bytes) : undefined };
      }
    } finally {
      if (n < count) ledger.end(run, 'threw');
    }
    return performSlowly(run, job);
  }

  async function performSlowly(run, job) {
    const { takes, ticks = 0, by = 'awaiting', adds, throttles, streams } = run.step;
    if (!streams) listen(run, job);
    for (let tick = 0; tick < ticks; tick++) await undefined;
    try {
      const cut = run.request.program && (await followProgram(run, job));
      if (cut) {
        run.step = cut;
        return finish(run, job);
      }
      if (adds) await addChild(run, job, adds);
      if (throttles) await throttle(run, job, throttles);
      if (takes) await spend(takes, by, job, run);
    } catch (error) {
      for (const each of run.company) ledger.end(each, 'threw');
      if (error.halt) {
        const runs = Math.max(...run.company.map(({ job }) => job.runs.length));
        const longest = 1.25 * Math.min(error.delay * 2 ** runs, 600_000);
        ledger.awayUntil = Math.max(ledger.awayUntil, world.time + longest);
      }
      throw error;
    }
    return finish(run, job);
  }

  function followProgram(run, job) {
    stepping.set(job.signal, run);
    return new Stepper(run, job, { wait, snapshot }).follow();
  }

  async function spend(duration, by, job, run) {
    if (by === 'awaiting' || (by === 'working' && thread.isMain)) return wait(duration, job.signal);
    if (by === 'ignoring' || thread.isMain) return wait(duration);
    if (by === 'spinning') return block(run, duration);
    const stretch = duration > 1000 ? 200 : 40;
    for (let left = duration; left > 0 && job.isRunning(); left -= stretch) {
      await block(run, Math.min(left, stretch));
    }
    job.signal.throwIfAborted();
  }

  const block = (run, duration) => thread.work(duration, run.resume);

  const wait = (duration, signal) =>
    new Promise((resolve, reject) => {
      signal?.throwIfAborted();
      const abort = () => {
        node.clearTimeout(timer);
        reject(signal.reason);
      };
      const done = () => resolve(signal?.removeEventListener('abort', abort));
      const timer = duration < Infinity ? node.setTimeout(done, duration) : undefined;
      signal?.addEventListener('abort', abort);
    });

  async function addChild(run, job, wanted) {
    const options = { ...wanted.options, connection: run.request.options.connection };
    const request = ledger.request(member, { ...wanted, options, byJob: true });
    const { id } = await callAs(thread, [request], () => job.add(wanted.name, request.data, options));
    ledger.accept(request, id);
  }

  function throttle(run, job, { limit, takes, pause }) {
    const { scope } = run.request;
    const { account } = ledger.charge(scope, limit);
    const sharesPlace = run.use.charges.some((charge) => charge.account === account);
    let tries = 0;
    return job.throttle(limit, async () => {
      const use = ledger.beginUse(thread, scope, [ledger.charge(scope, limit, sharesPlace ? 0 : 1)]);
      try {
        await wait(takes, job.signal);
        if (pause && tries++ === 0) throw defer(use, pause);
      } finally {
        ledger.endUse(use);
      }
    });
  }

  function defer(use, pause) {
    world.emit('deferred', use, pause);
    return new threadmill.RetryAfter(pause);
  }

  function finish(run, job) {
    // The promise callbacks of an ended thread still run here, as they would not in Node.
    // Work outside steps goes on after a suspension, and nobody waits for its end.
    if (!thread.alive || run.outcome === 'suspended') return never();
    const { charges } = run.step;
    const [limit] = run.request.definition.limits ?? [];
    if (limit && charges !== undefined) {
      world.emit('charged', run.use, charges);
      job.charge(limit.name, charges);
    }
    const crash = run.company.find(
      ({ step }) => step.ends === 'killing' || (step.ends === 'exiting' && !thread.isMain),
    );
    if (crash) {
      for (const each of run.company) each.crashed = true;
      const leave = run.resume();
      if (crash.step.ends === 'exiting') node.process.exit(1);
      else if (thread.isChild) thread.end();
      else member.kill();
      leave();
      return never();
    }
    const { definition, tag } = run.request;
    const result = resultOf(run);
    if (result instanceof Error && (!definition.batch || tag % 2 === 0)) {
      for (const each of run.company) ledger.end(each, 'threw');
      throw result;
    }
    return definition.batch ? [result, ...run.company.slice(1).map(resultOf)] : result;
  }

  function resultOf(run) {
    const { ends = 'returning', pause, yields = 0 } = run.step;
    ledger.end(run, ends === 'returning' ? 'returned' : 'threw');
    if (ends === 'returning') return { tag: run.request.tag, padding: 'x'.repeat(yields) };
    if (ends === 'deferring') return defer({ ...run.use, run }, pause);
    return ends === 'permanent' ? new threadmill.PermanentError('As planned') : new Error('As planned');
  }

  const limitOf = ({ name, by, costed }) => ({
    name,
    ...(by && { key: (data) => data[by] }),
    ...(costed && { cost: (data) => data.cost }),
  });

  return world.setup.definitions.map(({ limits, setUpTakes, ordered, hasTenants, ...options }) =>
    threadmill.defineJob({
      ...options,
      ...(limits?.length > 0 && { limit: limits.map(limitOf) }),
      ...(ordered && { ordered: { ...ordered, key: (data) => data.endpoint } }),
      ...(hasTenants && { tenant: (data) => data.tenant }),
      ...(setUpTakes && { setup: () => wait(setUpTakes) }),
      ...(options.batch ? { runBatch: performBatch } : { run: perform }),
      failed: (_error, _data, { id }) => void (thread.alive && world.emit('event', member, 'failed', { id })),
    }),
  );
}
