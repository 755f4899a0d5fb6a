import { isError } from '../../shared/failure.js';
import type { Link } from '../../shared/job/link.js';
import type { ChildCall } from '../../shared/steps/children.js';
import type { StepEntry, StepKind } from '../../shared/steps/entries.js';
import type { Interest } from '../../shared/steps/interest.js';
import { Steps } from '../../shared/steps/steps.js';
import type { StepTrace } from './step-trace.js';

/** A wait of no more than this many milliseconds may end by itself before the job is suspended. */
const BRIEF = 1000;

/** The steps of one stretch. It puts in the results that the test supplies, and notes what no call to the mill shows. */
export class TestSteps extends Steps {
  #busy = 0;

  constructor(
    link: Link,
    private readonly trace: StepTrace,
    private readonly supplied: ReadonlyMap<string, unknown> | undefined,
  ) {
    super(link);
  }

  /** No suspension can be counted on, since a step is running or a wait is about to end. */
  get isBusy(): boolean {
    return this.#busy > 0;
  }

  override step(name: string, run: () => unknown, job: object): Promise<StepEntry> {
    const supply = () => {
      const result = this.supplied?.get(name);
      if (isError(result)) throw result;
      return result;
    };
    const step = super.step(name, this.supplied?.has(name) ? supply : run, job);
    return this.#busyUntil(this.#traced('step', name, step));
  }

  override wait(
    kind: 'sleep' | 'event',
    name: string,
    duration: number | undefined,
    interest: Interest,
  ): Promise<StepEntry> {
    if (!this.trace.reached.has(name)) this.trace.reached.set(name, kind);
    const wait = super.wait(kind, name, duration, interest);
    return duration !== undefined && duration <= BRIEF ? this.#busyUntil(wait) : wait;
  }

  override children(name: string, call: ChildCall, settles: boolean, interest: Interest): Promise<StepEntry> {
    const { childSteps } = this.trace;
    if (!childSteps.has(name)) childSteps.set(name, { ...call, settles });
    return this.#traced('children', name, super.children(name, call, settles, interest));
  }

  #traced(kind: StepKind, name: string, step: Promise<StepEntry>): Promise<StepEntry> {
    this.trace.reached.set(name, kind);
    step.catch((error) => this.trace.failed(kind, name, error));
    return step;
  }

  #busyUntil(step: Promise<StepEntry>): Promise<StepEntry> {
    const ended = () => void this.#busy--;
    this.#busy++;
    step.then(ended, ended);
    return step;
  }
}
