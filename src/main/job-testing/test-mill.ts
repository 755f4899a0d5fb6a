import { checkResults } from '../../shared/batch.js';
import { decode } from '../../shared/codec/decode.js';
import { ALL_PORTS } from '../../shared/codec/encode.js';
import type { Payload } from '../../shared/codec/payload.js';
import { detachData } from '../../shared/codec/ports.js';
import type { Definition } from '../../shared/definition.js';
import { UnsupportedError } from '../../shared/errors.js';
import { isError } from '../../shared/failure.js';
import { Runner } from '../../shared/job/runner.js';
import { withOwnNames } from '../../shared/plugins/plugin.js';
import { Plugins } from '../../shared/plugins/plugins.js';
import { validate } from '../../shared/schema.js';
import { snapshot } from '../../shared/snapshot.js';
import { IN_BATCHES, obstacleOf } from '../../shared/steps/obstacle.js';
import type { Changes, Question, Suspension } from '../../shared/steps/protocol.js';
import type { TestSettings } from './options.js';
import { type Calls, standIn } from './stand-in.js';
import type { Child, ChildRunner } from './test-children.js';
import { TestClock } from './test-clock.js';
import { TestJournal } from './test-journal.js';
import { type JobTrace, type TestedJob, TestLink } from './test-link.js';
import { TestOutlet } from './test-outlet.js';
import { TestSteps } from './test-steps.js';

/** Runs the job of one test and its children, in place of a mill. They share its store, services and plugins. */
export class TestMill implements ChildRunner {
  readonly #plugins: Plugins;
  readonly #standIn: ReturnType<typeof standIn>;
  readonly #runners = new Map<Definition, Runner>();

  constructor(private readonly settings: TestSettings) {
    this.#plugins = new Plugins(withOwnNames([...new Set(settings.plugins)], false));
    this.#standIn = standIn(settings, this.#plugins.types);
  }

  jobOf(definition: Definition): TestedJob {
    const { settings } = this;
    const plugins = this.#plugins;
    const queue = definition.queue ?? 'default';
    return { definition, settings, queue, plugins, captured: plugins.capture(), trace: this.#newTrace() };
  }

  journalOf(job: TestedJob, clock = new TestClock(Date.now())): TestJournal {
    return new TestJournal(job, clock, this);
  }

  async admit({ input, name }: Definition, given: unknown): Promise<Payload> {
    const data = input ? await validate(input, given, name) : given;
    return detachData(snapshot(data, 'data', name, false, this.#plugins.types, ALL_PORTS));
  }

  /** Calls `work`, and then tears down all that it has set up. */
  async during(work: () => Promise<unknown>): Promise<unknown> {
    const { effects, faults } = this.#standIn;
    for (const [key, value] of this.settings.store ?? []) await effects.store.set(key, value);
    const [outcome] = await Promise.allSettled([work()]);
    const [fault] = [
      ...faults,
      ...(await Runner.teardown(this.#runners.values())),
      ...(await this.#plugins.teardown()),
    ];
    if (outcome.status === 'rejected') throw outcome.reason;
    if (fault) throw fault;
    return outcome.value;
  }

  /** Runs a job from the top until it ends without being suspended. */
  async run(job: TestedJob, journal: TestJournal, payload: Payload): Promise<unknown> {
    const obstacle = obstacleOf(job.definition, job.definition.isGenerator, payload);
    if (obstacle) {
      const link = this.#linkWithoutSteps(job, obstacle);
      return copy(await this.#stretch(job, link, () => Runner.unpack(payload, link, true)), link);
    }
    for (;;) {
      let suspension: Suspension | undefined;
      const link: TestLink = new TestLink(job, journal.attempt, {
        ...this.#standIn.calls,
        openSteps: () => journal.open(),
        saveSteps(changes: Changes) {
          if (!link.isRunning()) throw link.stopReason();
          journal.save(changes);
          return false;
        },
        checkWaits: (question: Question) => journal.check(question, steps.isBusy),
        addChildren: (_name: string, _items: unknown, { id }: { id: string }) => journal.addChildren(id),
        hasJob: () => false,
        suspend(told: Suspension) {
          suspension = told;
        },
      });
      const steps: TestSteps = new TestSteps(link, journal.trace, job.settings.steps);
      link.steps = steps;
      await steps.resume();
      const result = await this.#stretch(job, link, () => Runner.unpack(payload, link, false));
      if (!suspension) return copy(result, link);
      if (link.isRunning()) await journal.wake(suspension);
      if (!link.isRunning()) throw link.stopReason();
    }
  }

  runChild({ id, payload, ...child }: Child, clock: TestClock): Promise<unknown> {
    const { signal } = this.settings;
    const job = { ...child, settings: { id, signal }, plugins: this.#plugins, trace: this.#newTrace() };
    return this.run(job, this.journalOf(job, clock), payload);
  }

  async runBatch(job: TestedJob, payloads: Payload[]): Promise<unknown[]> {
    const link = this.#linkWithoutSteps(job, IN_BATCHES);
    link.isBatch = true;
    const items = () => payloads.map((payload) => Runner.unpack(payload, link, true));
    return checkResults(await this.#stretch(job, link, items), payloads.length, link.name).map((each) => {
      try {
        return isError(each) ? each : copy(each, link);
      } catch (error) {
        return error;
      }
    });
  }

  async #stretch({ definition, trace, underStep }: TestedJob, link: TestLink, data: () => unknown) {
    const runner = this.#runners.get(definition) ?? new Runner(definition);
    this.#runners.set(definition, runner);
    await runner.prepareFor(link);
    // Nobody reads what a child yields.
    if (!underStep) link.outlet = new TestOutlet(link, trace.items);
    const stopListening = link.listen();
    try {
      return await runner.run(data(), link, true);
    } finally {
      stopListening();
    }
  }

  #linkWithoutSteps(job: TestedJob, obstacle: string): TestLink {
    const calls: Calls = {
      ...this.#standIn.calls,
      openSteps() {
        throw new UnsupportedError(
          `Using steps in job "${job.definition.name}" is not possible: ${obstacle}.`,
        );
      },
    };
    return new TestLink(job, job.settings.attempt ?? 1, calls);
  }

  #newTrace(): JobTrace {
    return {
      ...this.#standIn.effects,
      items: [],
      progress: [],
      progressDetails: [],
      logs: [],
      steps: [],
      checkpoints: [],
    };
  }
}

const copy = (result: unknown, link: TestLink): unknown =>
  decode(Runner.pack(result, link, false), true, link.plugins.types);
