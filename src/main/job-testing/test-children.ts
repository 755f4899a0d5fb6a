import type { CallOptions } from '../../shared/call-options.js';
import { refuse } from '../../shared/checks.js';
import type { Payload } from '../../shared/codec/payload.js';
import { type Definition, definitionOf } from '../../shared/definition.js';
import { InvalidOptionError } from '../../shared/errors.js';
import { encodeError, isError, toError } from '../../shared/failure.js';
import { snapshotText } from '../../shared/snapshot.js';
import { type ChildOutcome, itemId } from '../../shared/steps/entries.js';
import type { GroupEnd, GroupQuery, News } from '../../shared/steps/protocol.js';
import { aBatchCall } from '../admission/call-checks.js';
import { addedJob } from './stand-in.js';
import type { ChildStep } from './step-trace.js';
import { TestClock } from './test-clock.js';
import type { TestedJob } from './test-link.js';

/** The job cannot go on without something from the test. No `catch` in a job hides this. */
export class MissingSupplyError extends InvalidOptionError {
  /** Only the job under test can be supplied, so what a child lacks is made up for by that child's result. */
  constructor({ definition, underStep }: TestedJob, problem: string, option: string) {
    const remedy = underStep
      ? `It runs as a child, so give testJob the option ${stepsOption(underStep)}`
      : `Give testJob the option ${option}`;
    super(`Job "${definition.name}" ${problem}. ${remedy}.`);
  }
}

const stepsOption = (step: string): string => `steps: { ${JSON.stringify(step)}: result }`;

/** A child that is run in place. */
export interface Child extends Pick<TestedJob, 'definition' | 'queue' | 'captured' | 'underStep'> {
  readonly id: string;
  readonly payload: Payload;
}

export interface ChildRunner {
  admit(definition: Definition, data: unknown): Promise<Payload>;
  runChild(child: Child, clock: TestClock): Promise<unknown>;
}

/** The children of one job. Each has a clock of its own, so they take as long as the slowest, though they run in turn. */
export class TestChildren {
  /** By id, the groups that have not been run. */
  readonly #unrun = new Map<string, () => Promise<GroupEnd>>();
  readonly #ends = new Map<string, GroupEnd>();
  /** The ids of the groups that were unfinished at the last check. */
  #awaited: string[] = [];

  constructor(
    private readonly parent: TestedJob,
    private readonly clock: TestClock,
    private readonly runner: ChildRunner,
  ) {}

  /** When the first of the groups ends that the job waits for. */
  get nextEndAt(): number {
    return Math.min(...this.#awaited.map((id) => this.#ends.get(id)?.finishedAt ?? Infinity));
  }

  /** It refuses the options and data that a mill would. */
  async add(id: string, step: string, call: ChildStep): Promise<void> {
    const { parent, runner } = this;
    const { job, items, captured } = call;
    const definition = definitionOf(call.target);
    const {
      delay = 0,
      at = 0,
      queue = definition?.queue ?? 'default',
    } = aBatchCall(call.options, 'The options');
    const payloads = definition ? await Promise.all(items.map((item) => runner.admit(definition, item))) : [];
    call.children = items.map((item) =>
      addedJob(parent.plugins.types, job, item, call.options as CallOptions),
    );
    const start = Math.max(this.clock.now + Math.ceil(delay), at);
    const underStep = parent.underStep ?? step;

    this.#unrun.set(id, async () => {
      if (parent.settings.steps?.has(step))
        return {
          finishedAt: start,
          outcomes: this.#supplied(step, call).map((each) => this.#outcomeOf(each, job)),
        };
      const end = { finishedAt: start, outcomes: [] as ChildOutcome[] };
      if (items.length === 0) return end;
      if (!definition) {
        const problem = `runs the child "${job}", which it knows only by name`;
        throw new MissingSupplyError(parent, problem, stepsOption(step));
      }
      for (const [index, payload] of payloads.entries()) {
        const clock = new TestClock(start);
        const child = { id: itemId(id, index), definition, queue, captured, underStep, payload };
        const outcome = await runner
          .runChild(child, clock)
          .then((result) => this.#resultOf(result, job), failure);
        end.outcomes.push(outcome);
        end.finishedAt = Math.max(end.finishedAt, clock.reached);
      }
      return end;
    });
  }

  async run(): Promise<void> {
    for (const [id, run] of this.#unrun) {
      this.#unrun.delete(id);
      this.#ends.set(id, await run());
    }
  }

  check(queries: readonly GroupQuery[]): Pick<News, 'ended' | 'groups'> {
    const { now } = this.clock;
    const groups = queries.map(({ id, only }) => {
      const end = this.#ends.get(id);
      if (!end || end.finishedAt > now) return undefined;
      return only ? { ...end, outcomes: only.map((index) => end.outcomes[index]) } : end;
    });
    this.#awaited = queries.flatMap(({ id }, index) => (groups[index] ? [] : id));
    const ends = [...this.#ends.values()].filter(({ finishedAt }) => finishedAt <= now);
    return { groups, ended: ends.reduce((sum, { outcomes }) => sum + outcomes.length, 0) };
  }

  #supplied(step: string, { method, items }: ChildStep): unknown[] {
    const supplied = this.parent.settings.steps?.get(step);
    if (method === 'job.run') return [supplied];
    if (Array.isArray(supplied) && supplied.length === items.length) return Array.from(supplied);
    const expected = `a list of ${items.length}, with a result or an Error for each item of job.runMany`;
    return refuse(`"${step}" in "steps" in the options of testJob`, expected, supplied);
  }

  #outcomeOf(supplied: unknown, job: string): ChildOutcome {
    return isError(supplied) ? failure(supplied) : this.#resultOf(supplied, job);
  }

  #resultOf(result: unknown, job: string): ChildOutcome {
    try {
      return snapshotText(result, this.parent.plugins.types, 'result', `Job "${job}" returned a result`);
    } catch (error) {
      return failure(error);
    }
  }
}

function failure(error: unknown): ChildOutcome {
  if (error instanceof MissingSupplyError) throw error;
  return { error: encodeError(toError(error)) };
}
