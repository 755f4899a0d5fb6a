import { types } from 'node:util';
import type { MessagePort } from 'node:worker_threads';
import type { Child } from '../children/spawns.js';
import type { Movable, Parcel, Payload } from '../codec/payload.js';
import { JobCancelledError, JobTimeoutError, MillClosedError, StoreError } from '../errors.js';
import type { Source } from '../loading/source.js';
import type { TraceCarrier } from '../open-telemetry.js';
import type { Captured } from '../plugins/plugins.js';
import type { LogLevel } from '../record.js';
import type { Grant } from '../stream/grant.js';
import type { ItemNews } from './item-pipe.js';
import type { Content } from './pipe.js';
import { type LaneMemory, Stop } from './slots.js';

/** Where a thread finds a job's code. A slot refers to it by its index. */
export interface HandlerSource {
  readonly index: number;
  readonly name: string;
  readonly file: string;
  /** That file and what it imports, as the main thread read them. */
  readonly sources: readonly Source[];
  /** The mill's plugins, which are loaded before the job. */
  readonly plugins?: readonly PluginSource[];
}

/** Where a thread finds a plugin. */
export interface PluginSource extends Pick<HandlerSource, 'name' | 'file' | 'sources'> {
  /** Its name in that file. The mill's differs if two had the same. */
  readonly definedAs: string;
  /** Its place among the file's plugins, if the mill was given the file. */
  readonly nth: number | undefined;
}

/** What opens a lane. The answer is an encoded error, or `''`. */
export interface Opening {
  readonly memory: LaneMemory;
  readonly port: MessagePort;
  /** Comlink's port, to `JobCallEndpoint`. */
  readonly calls: MessagePort;
  /** Jobs to import before answering. Any other is imported when it is first handed over. */
  readonly preload: readonly HandlerSource[];
  readonly idPrefix: string;
  readonly nodeId: string;
  /** By how much the thread lowers its priority. */
  readonly nice: number;
}

/** Comlink would strip errors and fail on rich values, so arguments and answers are payloads. */
export type JobCallEndpoint = (
  jobId: string,
  method: string,
  args: Payload,
  lane: { isProcess: boolean; trace: TraceCarrier | undefined },
) => Promise<{ answer: Payload } | { error: string }>;

/** What could not go through a pipe. */
export interface Cargo extends Content {
  readonly type: 'cargo';
  readonly position: number;
}

export type ToLane =
  | Cargo
  | { type: 'handler'; source: HandlerSource }
  | { type: 'stop'; position: number; reason: number }
  | { type: 'grant'; position: number; grant: Grant }
  /** The answer to `retire`. The jobs that could be taken back have been. */
  | { type: 'resume' }
  | { type: 'close' };

/** What is about the job at one position. Times are readings of `now`. */
export type JobNews =
  | Cargo
  | { type: 'progress'; position: number; percent: number; detail: string }
  | { type: 'log'; position: number; level: LogLevel; values: string }
  | { type: 'tell'; position: number; method: string; value: unknown }
  /** Its generator waits for the consumer, having run for `ran` milliseconds in all. */
  | { type: 'blocked'; position: number; ran: number }
  /** It was taken back from a process. */
  | { type: 'revoked'; position: number }
  /** It shared the thread, and had left its slot. */
  | {
      type: 'ended';
      position: number;
      status: number;
      payload: Payload;
      startedAt: number;
      finishedAt: number;
    }
  /** It shares the thread, and kept the others from running. */
  | { type: 'held'; position: number; from: number; to: number };

/** Whose doing something is: the job's at a position, or that of code which a finished job left behind. */
export type Cause = number | 'stray' | undefined;

export type FromLane =
  | JobNews
  | ItemNews
  | { type: 'output'; stream: 'stdout' | 'stderr'; chunk: string | Uint8Array }
  /** Without a position, the process is the thread's own: an import or a `setup` started it. */
  | { type: 'spawned'; position: number | undefined; child: Child }
  | { type: 'exited'; position: number | undefined; pid: number }
  /** An error that no attempt is to blame for. */
  | { type: 'stray'; error: string }
  /** A job has asked for it to be replaced. It begins no other until it is told to `resume`. */
  | { type: 'retire' }
  | { type: 'ending'; error: string; by: Cause }
  | { type: 'closed' };

/**
 * Cargo as it passes between threads. Objects from a port cost V8 new hidden classes after each full collection, and
 * making those while a large buffer is counted sets off the next.
 */
export type FlatCargo = [number, string, Parcel['pieces'], Parcel['attachments'], Parcel['moved']];

export function flatten(message: ToLane | FromLane): ToLane | FromLane | FlatCargo {
  if (message.type !== 'cargo' || typeof message.payload === 'string') return message;
  const { pieces, attachments, moved } = message.payload;
  return [message.position, message.label, pieces, attachments, moved];
}

export function unflatten<Message extends object>(message: Message | FlatCargo): Message | Cargo {
  if (!Array.isArray(message)) return message;
  const [position, label, pieces, attachments, moved] = message;
  return { type: 'cargo', position, label, payload: { pieces, attachments, moved } };
}

export const movedBy = (payload: Payload): Movable[] =>
  typeof payload === 'string' ? [] : [...payload.moved];

/** For a snapshot that its sender needs no more: all its ports and buffers can be moved, unless they are shared. */
export const buffersOf = (payload: Payload): Movable[] =>
  typeof payload === 'string'
    ? []
    : [...new Set([...payload.moved, ...payload.attachments.filter(types.isArrayBuffer)])];

export const DEFAULT_QUEUE = 'default';

/** What a slot's numbers cannot say of a job. Most jobs have nothing of the kind, and no label. */
export function toLabel(
  queue: string,
  id: string,
  { scheduledFor, captured }: { scheduledFor?: number; captured?: Captured },
): string {
  if (queue === DEFAULT_QUEUE && !id && !scheduledFor && !captured) return '';
  return `${queue}\0${id}\0${scheduledFor ?? ''}\0${captured ? JSON.stringify(captured) : ''}`;
}

export function capturedIn(label: string): Captured | undefined {
  const text = label.slice(label.lastIndexOf('\0') + 1);
  return text ? JSON.parse(text) : undefined;
}

export function fromLabel(label: string): { queue: string; id: string; scheduledFor: number | undefined } {
  const [queue, id = '', tick] = label.split('\0');
  return { queue: queue || DEFAULT_QUEUE, id, scheduledFor: tick ? Number(tick) : undefined };
}

/** The reason of `job.signal`. */
export function stopError(stop: number, name: string): Error {
  if (stop === Stop.Timeout) return new JobTimeoutError(`Job "${name}" ran out of time.`);
  if (stop === Stop.Closed)
    return new MillClosedError(`Job "${name}" was stopped, because the mill is closing.`);
  if (stop === Stop.Lapsed) {
    const message = `Job "${name}" was stopped, because its worker could not renew its place under a limit.`;
    return new StoreError(message, { transient: true });
  }
  return new JobCancelledError(`Job "${name}" was cancelled.`);
}
