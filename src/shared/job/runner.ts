import { decode } from '../codec/decode.js';
import type { Payload } from '../codec/payload.js';
import { openPorts } from '../codec/ports.js';
import type { Definition } from '../definition.js';
import { toError } from '../failure.js';
import { isThenable } from '../plugins/around.js';
import { validate } from '../schema.js';
import { checkPortable, snapshot } from '../snapshot.js';
import { stepsOf } from '../steps/steps.js';
import { needsStream } from '../stream/items.js';
import { JobContext } from './context.js';
import type { Link } from './link.js';

/**
 * A limit counts a job when it starts, so its code must begin at once. Other jobs read their steps once they have
 * started, which those that share a thread can do side by side.
 */
const readsStepsFirst = (link: Link): boolean => link.limited && link.resumes;

/** Runs one definition on one thread, and holds what its `setup` made there. */
export class Runner {
  /** False until `prepare` has succeeded. */
  ready: boolean;
  #context: unknown;
  #preparing: Promise<void> | undefined;

  constructor(readonly definition: Definition) {
    // With a `teardown` and no `setup`, being prepared is what shows that the job has run here.
    this.ready = !definition.setup && !definition.teardown;
  }

  /** Whether the job can start at once. If not, it must wait for `prepareFor`. */
  isReadyFor(link: Link): boolean {
    return this.ready && !readsStepsFirst(link);
  }

  prepareFor(link: Link): Promise<void> {
    return readsStepsFirst(link) ? this.#prepare().then(() => stepsOf(link).resume()) : this.#prepare();
  }

  /** Runs `setup` once. If it fails, the next job tries again. */
  #prepare(): Promise<void> {
    this.#preparing ??= this.#setUp().finally(() => {
      this.#preparing = undefined;
    });
    return this.#preparing;
  }

  async #setUp(): Promise<void> {
    if (!this.ready) this.#context = await this.definition.setup?.();
    this.ready = true;
  }

  /** Returns the result, in a promise only if the job is asynchronous. */
  run(data: unknown, link: Link, validated: boolean): unknown {
    const { input, name } = this.definition;
    if (input && !validated) {
      return Promise.resolve(validate(input, data, name)).then((output) => this.run(output, link, true));
    }
    if (link.resumes && !link.steps)
      return stepsOf(link)
        .resume()
        .then(() => (link.isRunning() ? this.run(data, link, true) : Promise.reject(link.stopReason())));
    link.context = this.#context;
    let result: unknown;
    try {
      const job = new JobContext<unknown>(link);
      result = link.plugins.wraps ? this.#runInPlugins(data, job, link) : this.#call(data, job, link);
    } catch (error) {
      result = Promise.reject(error);
    }
    if (link.outlet) result = link.outlet.finish(result);
    if (!link.owed && !link.steps && !isThenable(result)) return result;
    return untilEnd(result, link);
  }

  #runInPlugins(data: unknown, job: JobContext<unknown>, link: Link): unknown {
    return link.plugins.around(job, link.captured, 'run', () => {
      const result = this.#call(data, job, link);
      if (!link.steps && !isThenable(result)) return result;
      return new Promise((resolve, reject) => {
        // To a plugin, a job that is suspended has returned, so that it lets go of what it holds.
        link.leave = resolve;
        // A job that has ended must not be suspended while its plugins are at work.
        const ending = (settle: (outcome: unknown) => void) => (outcome: unknown) =>
          link.steps ? link.steps.finish().then(() => settle(outcome), reject) : settle(outcome);
        Promise.resolve(result).then(ending(resolve), ending(reject));
      });
    });
  }

  /** A stream's run lasts until its last item has left. */
  #call(data: unknown, job: JobContext<unknown>, { outlet }: Link): unknown {
    const { definition } = this;
    if (outlet) return outlet.pour(definition.run(data, job));
    if (definition.isGenerator) throw needsStream(definition.name);
    return definition.run(data, job);
  }

  /** What `run` takes, from what the scheduler has handed over. */
  unpack(data: Payload, link: Link, last: boolean): unknown {
    return Runner.unpack(data, link, last);
  }

  /** What goes back to the scheduler, from what `run` has given. */
  pack(result: unknown, link: Link, durable: boolean): Payload {
    const payload = Runner.pack(result, link, durable);
    if (link.crosses === 'processes')
      checkPortable(payload, `Job "${link.name}" returned a result`, 'result');
    return payload;
  }

  /** Decodes a job's data. Buffers that were moved in move out again if the job returns them. */
  static unpack(data: Payload, link: Link, last: boolean): unknown {
    const { types } = link.plugins;
    if (typeof data === 'string' || data.moved.length === 0) return decode(data, last, types);
    const opened = openPorts(data);
    link.moving = [...opened.moved];
    return decode(opened, last, types);
  }

  static pack(result: unknown, link: Link, durable: boolean): Payload {
    return snapshot(result, 'result', link.name, durable, link.plugins.types, link.moving);
  }

  /** Tears down all that were set up, and resolves to the errors that this threw. */
  static async teardown(runners: Iterable<Runner>): Promise<Error[]> {
    const ready = [...runners].filter((runner) => runner.ready);
    const outcomes = await Promise.allSettled(
      ready.map(async (runner) => runner.definition.teardown?.(runner.#context)),
    );
    return outcomes.flatMap((outcome) => (outcome.status === 'rejected' ? [toError(outcome.reason)] : []));
  }
}

/** Settles as the job does, once its steps and the calls that it owes have ended. */
function untilEnd(result: unknown, link: Link): Promise<unknown> {
  return new Promise((resolve, reject) => {
    const returned = (value: unknown) => {
      // A dead link in the old heap would keep all this alive through collections of the young one.
      link.leave = undefined;
      resolve(link.steps || link.owed ? leftovers(link).then(() => value) : value);
    };
    const threw = (error: unknown) => leftovers(link).then(() => reject(error), reject);
    link.leave ??= returned;
    Promise.resolve(result).then(returned, threw);
  });
}

async function leftovers(link: Link): Promise<void> {
  try {
    if (link.steps) await link.steps.finish();
  } finally {
    if (link.owed) await link.owed;
  }
}
