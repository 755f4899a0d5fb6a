import { decode } from '../codec/decode.js';
import type { Payload } from '../codec/payload.js';
import type { Definition } from '../definition.js';
import { toError } from '../failure.js';
import { validate } from '../schema.js';
import { snapshot } from '../snapshot.js';
import { JobContext } from './context.js';
import type { Link } from './link.js';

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

  /** Runs `setup` once. If it fails, the next job tries again. */
  prepare(): Promise<void> {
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
    link.context = this.#context;
    let result: unknown;
    try {
      result = this.definition.run(data, new JobContext(link));
    } catch (error) {
      result = Promise.reject(error);
    }
    if (!link.owed && !isThenable(result)) return result;
    return afterOwedCalls(result, link);
  }

  /** Decodes a job's data. Buffers that were moved in move out again if the job returns them. */
  static unpack(data: Payload, link: Link, last: boolean): unknown {
    if (typeof data !== 'string' && data.moved.length > 0) link.moving = [...data.moved];
    return decode(data, last);
  }

  static pack(result: unknown, link: Link, durable: boolean): Payload {
    return snapshot(result, 'result', link.name, durable, link.moving);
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

const isThenable = (value: unknown): boolean =>
  typeof value === 'object' && value !== null && 'then' in value && typeof value.then === 'function';

async function afterOwedCalls(result: unknown, link: Link): Promise<unknown> {
  try {
    return await result;
  } finally {
    if (link.owed) await link.owed;
  }
}
