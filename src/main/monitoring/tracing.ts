import { createRequire } from 'node:module';
import type * as OpenTelemetry from '@opentelemetry/api';
import { Alarm, now, toEpoch } from '../../shared/clock.js';
import { redactUrls } from '../../shared/error-copy.js';
import { toError } from '../../shared/failure.js';
import { hasTracerProvider, type TraceCarrier } from '../../shared/open-telemetry.js';
import { isRetryAfter } from '../../shared/retry-after.js';
import type { Admission } from '../admission/admission.js';
import type { Plan } from '../admission/plan.js';
import type { Send } from '../admission/send.js';
import type { Runtime } from '../runtime/runtime.js';
import type { ClaimedJob } from '../scheduler/claimed-job.js';
import type { JobCalls } from '../scheduler/job-calls.js';
import type { Observer } from '../scheduler/recorder.js';

const SWEEP = 1000;

/**
 * Follows OpenTelemetry's conventions for messaging: each call that adds jobs has a producer span, and each
 * attempt a consumer span, which links to that of its job's call and is its child.
 */
class Spans implements Observer {
  readonly #tracer: OpenTelemetry.Tracer;
  readonly #spans = new WeakMap<ClaimedJob, OpenTelemetry.Span>();
  readonly #unended = new Set<ClaimedJob>();
  readonly #alarm = new Alarm(() => this.sweep());

  constructor(
    private readonly api: typeof OpenTelemetry,
    private readonly nodeId: string,
  ) {
    this.#tracer = api.trace.getTracer('threadmill');
  }

  beginSend(plan: Plan): Send {
    const { context, propagation, trace, SpanKind } = this.api;
    const options = { kind: SpanKind.PRODUCER, attributes: this.#attributesOf('send', plan) };
    const span = this.#tracer.startSpan(`send ${plan.queue}`, options);
    const carrier = {};
    propagation.inject(trace.setSpan(context.active(), span), carrier);
    return {
      trace: carrier,
      stored: (what) =>
        span
          .setAttributes(
            'id' in what
              ? { 'messaging.message.id': what.id }
              : { 'messaging.batch.message_count': what.count },
          )
          .end(),
      failed: (error) => {
        this.#record(span, toError(error));
        span.end();
      },
    };
  }

  within<T>(claimed: ClaimedJob, run: () => T, ofLane: TraceCarrier | undefined): T {
    const { context, propagation } = this.api;
    const ofAttempt = this.#contextOf(claimed);
    return context.with(ofLane ? propagation.extract(ofAttempt, ofLane) : ofAttempt, run);
  }

  traceOf(claimed: ClaimedJob): TraceCarrier {
    const carrier = {};
    this.api.propagation.inject(this.#contextOf(claimed), carrier);
    return carrier;
  }

  #contextOf(claimed: ClaimedJob): OpenTelemetry.Context {
    return this.api.trace.setSpan(this.#parentOf(claimed), this.#spanOf(claimed));
  }

  ended(claimed: ClaimedJob, endedAt: number, error: Error | undefined): void {
    const span = this.#spanOf(claimed);
    if (!this.#unended.delete(claimed)) return;
    if (error) this.#record(span, error, toEpoch(endedAt));
    span.end(toEpoch(endedAt));
  }

  suspended(claimed: ClaimedJob, endedAt: number): void {
    this.ended(claimed, endedAt, undefined);
  }

  /** The code of a batch runs in a span of its own, which is no caller's child and links to the call of each job. */
  batchEnded(batch: ClaimedJob, endedAt: number, error: Error | undefined): void {
    this.ended(batch, endedAt, error);
  }

  #record(span: OpenTelemetry.Span, error: Error, time?: number): void {
    const { name, code } = error as NodeJS.ErrnoException;
    const [message, stack] = [redactUrls(String(error.message)), redactUrls(String(error.stack ?? ''))];
    span.recordException({ name, code, message, stack }, time);
    if (isRetryAfter(error)) return;
    span.setStatus({ code: this.api.SpanStatusCode.ERROR, message });
    span.setAttribute('error.type', name);
  }

  #attributesOf(operation: 'send' | 'process', { name, queue }: Pick<Plan, 'name' | 'queue'>) {
    return {
      'messaging.system': 'threadmill',
      'messaging.operation.name': operation,
      'messaging.operation.type': operation,
      'messaging.destination.name': queue,
      'messaging.client.id': this.nodeId,
      'threadmill.job': name,
    };
  }

  /** Observers do not hear of an attempt that is cancelled or loses its lease. */
  sweep(): void {
    for (const claimed of this.#unended) {
      if (!claimed.isOver) continue;
      this.#unended.delete(claimed);
      this.#spans.get(claimed)?.setAttribute('threadmill.stopped', true).end();
    }
    if (this.#unended.size > 0) this.#alarm.ringBy(now() + SWEEP);
  }

  #parentOf({ policy }: ClaimedJob): OpenTelemetry.Context {
    return this.api.propagation.extract(this.api.ROOT_CONTEXT, policy.trace ?? {});
  }

  /** The main thread may first hear of a short attempt when it has ended, so a span can begin in the past. */
  #spanOf(claimed: ClaimedJob): OpenTelemetry.Span {
    const known = this.#spans.get(claimed);
    if (known) return known;
    const { job, startedAt } = claimed;
    const attributes = {
      ...this.#attributesOf('process', job),
      'messaging.message.id': job.id,
      'threadmill.attempt': job.attempts + 1,
    };
    const parent = this.#parentOf(claimed);
    const { members } = claimed;
    const sent = (members ?? [claimed]).flatMap(
      (each) => this.api.trace.getSpanContext(this.#parentOf(each)) ?? [],
    );
    const span = this.#tracer.startSpan(
      `process ${job.queue}`,
      {
        kind: this.api.SpanKind.CONSUMER,
        startTime: toEpoch(startedAt || now()),
        attributes,
        links: sent.map((context) => ({ context })),
      },
      parent,
    );
    this.#spans.set(claimed, span);
    this.#unended.add(claimed);
    this.#alarm.ringBy(now() + SWEEP);
    return span;
  }
}

/** The hooks that put spans around adds, and around a job's code on the main thread. */
export interface Traced {
  readonly admission: Pick<Admission, 'beginSend'>;
  readonly calls: Pick<JobCalls, 'within'>;
}

/** Turns tracing on once the program has registered a tracer provider, be that before or after `createMill`. */
export class Tracing {
  #spans: Spans | undefined;
  #tried = false;

  constructor(
    private readonly runtime: Runtime,
    private readonly observers: Observer[],
    private readonly traced: Traced,
  ) {
    traced.admission.beginSend = (plan) => {
      this.probe();
      return this.#spans?.beginSend(plan);
    };
  }

  probe(): void {
    if (!this.#tried && hasTracerProvider()) this.#install();
  }

  /** The context in which a lane runs an attempt. Without a provider here, that is the context of the job's call. */
  traceOf(claimed: ClaimedJob | undefined): TraceCarrier {
    return (claimed && (this.#spans?.traceOf(claimed) ?? claimed.policy.trace)) ?? {};
  }

  close(): void {
    this.#spans?.sweep();
  }

  #install(): void {
    const { nodeId, events } = this.runtime;
    this.#tried = true;
    try {
      const spans = new Spans(createRequire(import.meta.url)('@opentelemetry/api'), nodeId);
      this.observers.push(spans);
      this.traced.calls.within = (claimed, run, ofLane) => spans.within(claimed, run, ofLane);
      this.#spans = spans;
    } catch {
      events.log.warn(
        'Jobs are not traced, since "@opentelemetry/api" could not be loaded. Run: npm install @opentelemetry/api',
      );
    }
  }
}
