import { createRequire } from 'node:module';
import type * as OpenTelemetry from '@opentelemetry/api';
import { Alarm, now, toEpoch } from '../../shared/clock.js';
import { isRetryAfter } from '../../shared/retry-after.js';
import type { Attempt } from '../dispatch/attempt.js';
import type { Observer } from '../dispatch/supervisor.js';
import type { Core } from '../mill/core.js';

/** Where every 1.x copy of the API keeps its provider. Looking there saves loading it for nothing. */
const REGISTRY = Symbol.for('opentelemetry.js.api.1');

const hasProvider = (): boolean =>
  (globalThis as { [REGISTRY]?: { trace?: unknown } })[REGISTRY]?.trace !== undefined;

const SWEEP = 1000;

/** Gives each attempt a span, whose parent is the span in which its job was added. */
class Spans implements Observer {
  readonly #tracer: OpenTelemetry.Tracer;
  readonly #spans = new WeakMap<Attempt, OpenTelemetry.Span>();
  readonly #unended = new Set<Attempt>();
  readonly #alarm = new Alarm(() => this.sweep());

  constructor(private readonly api: typeof OpenTelemetry) {
    this.#tracer = api.trace.getTracer('threadmill');
  }

  /** The caller's trace, to store with a job. */
  carrier(): Record<string, string> | undefined {
    const carrier = {};
    this.api.propagation.inject(this.api.context.active(), carrier);
    return Object.keys(carrier).length > 0 ? carrier : undefined;
  }

  within<T>(attempt: Attempt, run: () => T): T {
    const { context, trace } = this.api;
    return context.with(trace.setSpan(this.#parentOf(attempt), this.#spanOf(attempt)), run);
  }

  ended(attempt: Attempt, endedAt: number, error: Error | undefined): void {
    const span = this.#spanOf(attempt);
    if (!this.#unended.delete(attempt)) return;
    if (error) span.recordException(error, toEpoch(endedAt));
    if (error && !isRetryAfter(error)) {
      span.setStatus({ code: this.api.SpanStatusCode.ERROR, message: error.message });
      span.setAttribute('error.type', error.name);
    }
    span.end(toEpoch(endedAt));
  }

  /** Observers do not hear of an attempt that is cancelled or loses its lease. */
  sweep(): void {
    for (const attempt of this.#unended) {
      if (attempt.phase !== 'over') continue;
      this.#unended.delete(attempt);
      this.#spans.get(attempt)?.setAttribute('threadmill.stopped', true).end();
    }
    if (this.#unended.size > 0) this.#alarm.ringBy(now() + SWEEP);
  }

  #parentOf({ policy }: Attempt): OpenTelemetry.Context {
    return this.api.propagation.extract(this.api.ROOT_CONTEXT, policy.trace ?? {});
  }

  /** The main thread may first hear of a short attempt when it has ended, so a span can begin in the past. */
  #spanOf(attempt: Attempt): OpenTelemetry.Span {
    const known = this.#spans.get(attempt);
    if (known) return known;
    const { job, startedAt } = attempt;
    const attributes = {
      'messaging.system': 'threadmill',
      'messaging.operation.type': 'process',
      'messaging.destination.name': job.queue,
      'messaging.message.id': job.id,
      'threadmill.job': job.name,
      'threadmill.attempt': job.attempts + 1,
    };
    const options = { kind: this.api.SpanKind.CONSUMER, startTime: toEpoch(startedAt || now()), attributes };
    const span = this.#tracer.startSpan(`process ${job.name}`, options, this.#parentOf(attempt));
    this.#spans.set(attempt, span);
    this.#unended.add(attempt);
    this.#alarm.ringBy(now() + SWEEP);
    return span;
  }
}

/** Turns tracing on once the program has registered a tracer provider, be that before or after `createMill`. */
export class Tracing {
  #spans: Spans | undefined;
  #tried = false;

  constructor(private readonly core: Core) {
    core.admission.trace = () => {
      this.probe();
      return this.#spans?.carrier();
    };
  }

  probe(): void {
    if (!this.#tried && hasProvider()) this.#install();
  }

  close(): void {
    this.#spans?.sweep();
  }

  #install(): void {
    const { calls, dispatcher, events } = this.core;
    this.#tried = true;
    try {
      const spans = new Spans(createRequire(import.meta.url)('@opentelemetry/api'));
      dispatcher.supervisor.observers.push(spans);
      calls.within = (attempt, run) => spans.within(attempt, run);
      this.#spans = spans;
    } catch {
      events.log.warn(
        'Jobs are not traced, since "@opentelemetry/api" could not be loaded. Run: npm install @opentelemetry/api',
      );
    }
  }
}
