import type { CallArguments } from '../../shared/call-options.js';
import { refuse } from '../../shared/checks.js';
import { definitionOf } from '../../shared/definition.js';
import type { JobTarget } from '../../shared/job-target.js';
import type { ItemOf, ReturnOf } from '../../shared/stream/items.js';
import { aTestOptions, type JobTestOptions } from './options.js';
import { refuseUnusedSteps } from './supplied-steps.js';
import type { JobTrace } from './test-link.js';
import { TestMill } from './test-mill.js';

/** One attempt under test. Its lists fill as the job runs. */
export interface JobTest<Result = unknown> extends JobTrace<ItemOf<Result>> {
  /** Settles as `run` did, after `teardown`. */
  readonly result: Promise<ReturnOf<Result>>;
}

/**
 * Runs one attempt of a definition or a job class on the calling thread, with no mill. The jobs that it adds
 * are noted and not run. Its waits take no time: it is suspended, and runs again from the top.
 */
export function testJob<Input, Result>(
  job: Exclude<JobTarget<Input, Result>, string>,
  ...[data, options]: CallArguments<NoInfer<Input>, JobTestOptions>
): JobTest<Result> {
  const definition = definitionOf(job) ?? refuse('The job to test', 'a definition or a job class', job);
  const mill = new TestMill(aTestOptions(options ?? {}, 'The options of testJob'));
  const tested = mill.jobOf(definition);
  const journal = mill.journalOf(tested);
  const result = mill
    .admit(definition, data)
    .then((payload) => mill.during(() => mill.run(tested, journal, payload)))
    .then((value) => {
      refuseUnusedSteps(tested, journal.trace.reached);
      return value;
    });
  return { ...tested.trace, result } as JobTest<Result>;
}

/** One call of `runBatch` under test. */
export interface BatchTest<Result = unknown> extends JobTrace<never> {
  /** A result or an error for each item. It rejects if `runBatch` throws. */
  readonly result: Promise<(Result | Error)[]>;
}

/** As `testJob`, for one call of a definition's `runBatch` with all these items. */
export function testBatch<Input, Result>(
  job: Exclude<JobTarget<Input, Result>, string>,
  items: readonly NoInfer<Input>[],
  options: JobTestOptions = {},
): BatchTest<Result> {
  const definition = definitionOf(job);
  if (!definition?.runBatch || !definition.batch)
    refuse('The job to test', 'a definition with "runBatch"', job);
  const { name, runBatch, batch } = definition;
  if (!Array.isArray(items) || items.length === 0 || items.length > batch.size)
    refuse('The items of testBatch', `a list of 1 to ${batch.size}, the "size" of job "${name}"`, items);
  const mill = new TestMill(aTestOptions(options, 'The options of testBatch'));
  const tested = mill.jobOf({ ...definition, run: runBatch });
  const result = Promise.all(items.map((item) => mill.admit(definition, item))).then((payloads) =>
    mill.during(() => mill.runBatch(tested, payloads)),
  );
  return { ...tested.trace, result } as BatchTest<Result>;
}
