import { decode } from '../../shared/codec/decode.js';
import type { Types } from '../../shared/codec/types.js';
import { decodeError } from '../../shared/failure.js';
import { type ChildCall, resultsOfChildren, settledChildren } from '../../shared/steps/children.js';
import { keyOfEntry, type StepEntry, type StepKind, stepKey } from '../../shared/steps/entries.js';
import type { AddedJob } from './stand-in.js';

/** A step of the job under test. A field that does not apply is left out. */
export interface TracedStep {
  readonly kind: StepKind;
  readonly name: string;
  readonly state: StepEntry['state'];
  /** What the job was given: a result, the value of an event, or what `run` or `runMany` resolved to. */
  readonly value?: unknown;
  readonly error?: Error;
  /** In milliseconds: the length of a sleep, or the timeout of a wait for an event. */
  readonly duration?: number;
  readonly timedOut?: true;
  readonly children?: AddedJob[];
}

/** A call of `job.run` or `job.runMany`, and what it has added. */
export interface ChildStep extends ChildCall {
  readonly settles: boolean;
  children?: AddedJob[];
}

/** Keeps the list of steps that a test reads. Each has the place at which it was first stored. */
export class StepTrace {
  /** By the name of their step. */
  readonly childSteps = new Map<string, ChildStep>();
  /** By name, all that the job has begun, stored or not. */
  readonly reached = new Map<string, StepKind>();
  readonly #places = new Map<string, number>();

  constructor(
    private readonly steps: TracedStep[],
    private readonly types: Types,
  ) {}

  stored(entry: StepEntry): void {
    const { kind, name, state, startedAt, until } = entry;
    this.#put(keyOfEntry(entry), {
      kind,
      name,
      state,
      ...(until !== undefined && { duration: until - startedAt }),
      ...this.#outcomeOf(entry),
    });
  }

  /** A failure that ends the job is not stored. */
  failed(kind: StepKind, name: string, error: Error): void {
    this.#put(stepKey(kind, name), { kind, name, state: 'failed', error });
  }

  #outcomeOf(entry: StepEntry): Partial<TracedStep> {
    if (entry.state === 'failed') return { error: decodeError(entry.value) };
    if (entry.state === 'waiting' || entry.kind === 'sleep') return {};
    if (entry.kind === 'event' && !entry.event) return { timedOut: true };
    const call = entry.kind === 'children' && this.childSteps.get(entry.name);
    if (!call) return { value: decode(entry.value, true, this.types) };
    const values = call.settles ? settledChildren(entry, this.types) : resultsOfChildren(entry, this.types);
    return { value: call.method === 'job.run' ? values[0] : values };
  }

  #put(key: string, step: TracedStep): void {
    const place = this.#places.get(key) ?? this.steps.length;
    const children = step.kind === 'children' && this.childSteps.get(step.name)?.children;
    this.#places.set(key, place);
    this.steps[place] = children ? { ...step, children } : step;
  }
}
