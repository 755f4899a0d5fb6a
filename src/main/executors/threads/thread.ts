import { MessageChannel, type MessagePort, receiveMessageOnPort, type Worker } from 'node:worker_threads';
import { type Endpoint, expose } from 'comlink';
import { nextTick } from '../../../shared/clock.js';
import type { Movable } from '../../../shared/codec/payload.js';
import { decodeError } from '../../../shared/failure.js';
import {
  type FlatCargo,
  type FromLane,
  flatten,
  type HandlerSource,
  type Opening,
  type ToLane,
  unflatten,
} from '../../../shared/lane/protocol.js';
import { Slots } from '../../../shared/lane/slots.js';
import type { Stack } from '../../../shared/lane/stack.js';
import { ID_PREFIX } from '../../drivers/job-index.js';
import type { Environment } from '../pools/environment.js';
import type { Isolate, IsolateListener, IsolateSettings, Isolates } from '../pools/isolate.js';
import { terminate, Workers } from './workers.js';

/** Starts the threads of one pool. `early` has one already. */
export class Threads implements Isolates {
  #workers: Workers | undefined;

  constructor(
    private readonly settings: IsolateSettings,
    private readonly environment: Environment,
    early?: Workers,
  ) {
    this.#workers = early;
  }

  start(preload: readonly HandlerSource[], listener: IsolateListener): Isolate {
    this.#workers ??= new Workers(this.settings.maxMemory, this.environment);
    return new Thread(this.#workers, this.settings, preload, listener);
  }

  async destroy(): Promise<void> {
    await this.#workers?.destroy();
  }
}

/** One life of a Piscina thread, and the channels to it. None of them keeps the process alive. */
class Thread implements Isolate {
  readonly kind = 'thread';
  readonly revokesAtOnce = true;
  readonly isRevoking = false;
  readonly isSilent = false;
  readonly slots = new Slots();
  readonly opened: Promise<void>;
  readonly #worker: Worker;
  readonly #port: MessagePort;
  #alive = true;

  constructor(
    private readonly workers: Workers,
    settings: IsolateSettings,
    preload: readonly HandlerSource[],
    private readonly listener: IsolateListener,
  ) {
    const [lane, calls] = [new MessageChannel(), new MessageChannel()];
    this.#port = lane.port1.on('message', (message: FromLane | FlatCargo) => this.#deliver(message));
    // Node's MessagePort is an EventTarget, though its types do not say so in Comlink's terms.
    expose(settings.endpointFor(listener), calls.port1 as unknown as Endpoint);
    lane.port1.unref();
    calls.port1.unref();

    const opening: Opening = {
      memory: this.slots.memory,
      port: lane.port2,
      calls: calls.port2,
      preload,
      idPrefix: ID_PREFIX,
      nodeId: settings.nodeId,
      nice: settings.nice,
    };
    const { worker, answer } = workers.open(opening, [lane.port2, calls.port2]);
    this.#worker = worker;
    this.opened = answer.then((error) => {
      if (error) throw decodeError(error);
    });

    let failure: Error | undefined;
    worker.once('error', (error) => {
      failure = error;
    });
    worker.once('exit', () => {
      this.#alive = false;
      this.slots.rings.ring();
      // The thread may have died between posting a message and counting it.
      while (this.#readMessage());
      listener.exited(failure);
    });
    void this.#listenForRings();
  }

  readStack(): Promise<Stack> {
    return this.workers.readStack(this.#worker);
  }

  post(message: ToLane, moved?: Movable[]): void {
    this.#port.postMessage(flatten(message), moved);
  }

  catchUp(): void {
    for (let left = this.slots.unread; left > 0 && this.#readMessage(); left--);
  }

  end(): void {
    if (this.#alive) terminate(this.#worker);
  }

  #readMessage(): boolean {
    const next = receiveMessageOnPort(this.#port);
    if (next) this.#deliver(next.message);
    return next !== undefined;
  }

  #deliver(message: FromLane | FlatCargo): void {
    this.slots.didRead();
    this.listener.message(unflatten(message));
  }

  async #listenForRings(): Promise<void> {
    const { rings } = this.slots;
    for (let heard = 0; this.#alive; ) {
      await rings.after(heard);
      heard = rings.count;
      if (this.#alive) this.listener.rang();
      // Listening again takes microseconds, which are better spent once the thread has its next job.
      await new Promise(nextTick);
    }
  }
}
