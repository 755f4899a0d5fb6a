import type { Movable } from '../../../shared/codec/payload.js';
import type { FromLane, HandlerSource, JobCallEndpoint, ToLane } from '../../../shared/lane/protocol.js';
import type { Slots } from '../../../shared/lane/slots.js';
import type { Stack } from '../../../shared/lane/stack.js';

/** One life of a thread or a child process, in which a lane runs. It keeps the host alive only while it opens. */
export interface Isolate {
  readonly kind: 'thread' | 'process';
  readonly slots: Slots;
  /** Rejects if it ends first, or cannot load what it was to. */
  readonly opened: Promise<void>;
  /** If not, a job that is taken back comes a moment later, in a `revoked` message. */
  readonly revokesAtOnce: boolean;
  /** It has lately been asked for jobs back, and has not answered. */
  readonly isRevoking: boolean;
  /** It has left that unanswered for long. A job that it got now would overtake those that it owes. */
  readonly isSilent: boolean;
  post(message: ToLane, moved?: Movable[]): void;
  /** Delivers the messages that were posted before a slot's status was read. */
  catchUp(): void;
  /** What it is executing now, if it says so within `STACK_PATIENCE`. */
  readStack(): Promise<Stack>;
  end(): void;
}

export interface IsolateListener {
  message(message: FromLane): void;
  rang(): void;
  /** Called once, after every message has been read. */
  exited(error: Error | undefined): void;
}

export interface IsolateSettings {
  readonly nodeId: string;
  readonly maxMemory: number | undefined;
  readonly nice: number;
  endpointFor(lane: IsolateListener): JobCallEndpoint;
}

/** Starts the threads of one pool, or its processes. */
export interface Isolates {
  start(preload: readonly HandlerSource[], listener: IsolateListener): Isolate;
  /** Ends them all. */
  destroy(): Promise<void>;
}
