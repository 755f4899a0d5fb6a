import type { ChildProcess } from 'node:child_process';
import type { Socket } from 'node:net';
import { type Endpoint, expose } from 'comlink';
import { killDescendants } from '../../../shared/children/process-table.js';
import { Alarm, monotonicOrigin, now, queueMicrotask, setImmediate, sleep } from '../../../shared/clock.js';
import { decodeError } from '../../../shared/failure.js';
import {
  type FromProcess,
  frameReader,
  LANE_FD,
  RELAY_FD,
  type ToRelay,
  toFrame,
} from '../../../shared/lane/frames.js';
import type { HandlerSource } from '../../../shared/lane/protocol.js';
import { STACK_PATIENCE, type Stack, UNREAD } from '../../../shared/lane/stack.js';
import { ID_PREFIX } from '../../drivers/job-index.js';
import type { Isolate, IsolateListener, IsolateSettings } from '../pools/isolate.js';
import { RemoteSlots } from './remote-slots.js';

const ignore = () => {};

/** A process that takes this long to give jobs back is stopped or dying, and its pool goes on without them. */
const SLOW_TO_REVOKE = 1000;

const CAUSES: Partial<Record<NodeJS.Signals, string>> = {
  SIGSEGV: ', a segmentation fault',
  SIGABRT: ': it aborted, as it does when it runs out of memory (see the option maxMemory)',
  SIGKILL: ', as when the system runs out of memory',
};

const endedBy = (code: number | null, signal: NodeJS.Signals | null): Error =>
  Object.assign(
    new Error(signal ? `it was ended by ${signal}${CAUSES[signal] ?? ''}` : `it exited with code ${code}`),
    {
      exitCode: code,
      signal,
    },
  );

/** The host's side of one child process. `shared/lane/frames.ts` draws how they talk. */
export class LaneProcess implements Isolate {
  readonly kind = 'process';
  readonly slots = new RemoteSlots(
    (job) => this.post(job),
    (position) => this.#revoke(position),
  );
  readonly opened: Promise<void>;
  readonly ended: Promise<void>;
  readonly #sockets: Socket[];
  /** How many requests for a job back are open. */
  #revoking = 0;
  isSilent = false;
  readonly #slowness = new Alarm(() => {
    this.isSilent = true;
    this.listener.rang();
  });
  #onOpened: (error: string) => void = ignore;
  #onCall: (event: { data: unknown }) => void = ignore;
  #awaitingStack: ((stack: Stack) => void)[] = [];

  /** `mark` is in the environment of the process, and so of all that it starts. */
  constructor(
    private readonly child: ChildProcess,
    private readonly mark: string,
    settings: IsolateSettings,
    preload: readonly HandlerSource[],
    private readonly listener: IsolateListener,
  ) {
    // A process that could not be started may have none.
    this.#sockets = [RELAY_FD, LANE_FD].flatMap((fd) => (child.stdio?.[fd] as Socket | undefined) ?? []);
    for (const socket of this.#sockets) {
      const read = frameReader<FromProcess>((message) => this.#receive(message));
      socket.on('error', ignore).on('data', (chunk: Buffer) => {
        read(chunk);
        listener.rang();
      });
    }
    const endpoint = {
      postMessage: (message: unknown) => this.post({ type: 'call', message }),
      addEventListener: (_: string, onCall: (event: { data: unknown }) => void) => {
        this.#onCall = onCall;
      },
      removeEventListener: ignore,
    };
    expose(settings.endpointFor(listener), endpoint as unknown as Endpoint);

    const failure = new Promise<Error>((resolve) => {
      child.on('error', resolve).once('close', (code, signal) => resolve(endedBy(code, signal)));
    });
    this.ended = failure.then((error) => {
      this.slots.isFinal = true;
      this.#slowness.clear();
      listener.exited(error);
    });
    // What it has started natively may hold its descriptors open.
    child.once('exit', () => killDescendants(mark));
    this.opened = new Promise((resolve, reject) => {
      this.#onOpened = (error) => (error ? reject(decodeError(error)) : resolve());
      void failure.then(reject);
    });
    const { nodeId, nice } = settings;
    this.post({
      type: 'open',
      opening: { preload, idPrefix: ID_PREFIX, nodeId, nice, clock: monotonicOrigin() },
    });
  }

  get revokesAtOnce(): boolean {
    return this.slots.isFinal;
  }

  get isRevoking(): boolean {
    return this.#revoking > 0 && !this.isSilent;
  }

  #revoke(position: number): void {
    if (this.#revoking++ === 0) this.#slowness.ringBy(now() + SLOW_TO_REVOKE);
    this.post({ type: 'revoke', position });
  }

  #answered(position: number, revoked: boolean): void {
    if (revoked) this.listener.message({ type: 'revoked', position });
    if (--this.#revoking > 0) return;
    this.#slowness.clear();
    this.isSilent = false;
  }

  /** All that is posted in one turn is written together. */
  post(message: ToRelay): void {
    const [relay] = this.#sockets;
    const frame = toFrame(message);
    if (relay?.writableCorked === 0) {
      relay.cork();
      queueMicrotask(() => relay.uncork());
    }
    relay?.write(frame);
  }

  /** Messages and changes of slots come in one stream, in order. */
  catchUp(): void {}

  readStack(): Promise<Stack> {
    this.post({ type: 'stack' });
    const answer = new Promise<Stack>((resolve) => this.#awaitingStack.push(resolve));
    return Promise.race([answer, sleep(STACK_PATIENCE, UNREAD, { ref: false })]);
  }

  end(): void {
    const { child } = this;
    if (child.exitCode !== null || child.signalCode !== null) return;
    // Its end is waited for.
    for (const handle of [child, ...this.#sockets]) handle.ref();
    killDescendants(this.mark, child.pid);
    child.kill('SIGKILL');
  }

  #receive(message: FromProcess): void {
    if (Array.isArray(message)) this.slots.apply(message);
    else if (message.type === 'revoke') this.#answered(message.position, message.revoked);
    else if (message.type === 'call') this.#onCall({ data: message.message });
    else if (message.type === 'stack')
      // What the lane wrote before this may be waiting in the other socket.
      for (const answer of this.#awaitingStack.splice(0)) setImmediate(() => answer(message.stack));
    else if (message.type === 'opened') {
      if (!this.child.killed) for (const handle of [this.child, ...this.#sockets]) handle.unref();
      this.#onOpened(message.error);
    } else this.listener.message(message);
  }
}
