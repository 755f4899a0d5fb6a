import { EventEmitter } from 'node:events';
import { latency } from './messages.mjs';
import { Handle } from './timers.mjs';

/** One end of a pair of sockets. What is written arrives in order, sometimes in two parts, and then the close. */
class Socket extends EventEmitter {
  /** When the latest write arrives. Sockets that are read in the order of their writes share it. */
  line = { arrivesAt: 0 };
  #unread = [];
  /** After a stall, events may run in another order than that of their times. */
  #onTheirWay = [];

  constructor(thread) {
    super();
    this.thread = thread;
    this.handle = new Handle(thread).setOpen(true);
    this.once('newListener', () => thread.after(0, () => this.#receive(Buffer.alloc(0))));
  }

  static pair(one, other) {
    const ends = [new Socket(one), new Socket(other)];
    [ends[1].peer, ends[0].peer] = ends;
    return ends;
  }

  write(bytes) {
    const { random } = this.thread.process;
    if (!this.thread.alive) return;
    const cut = random.chance(0.1) ? random.int(1, bytes.length) : bytes.length;
    for (const part of [bytes.subarray(0, cut), bytes.subarray(cut)])
      if (part.length > 0) this.#pass(() => this.peer.#receive(part));
  }

  /** What arrives before anyone reads is kept for the first who does. */
  #receive(part) {
    this.#unread.push(part);
    if (this.listenerCount('data') > 0) this.emit('data', Buffer.concat(this.#unread.splice(0)));
  }

  /** Resolves when the other end has seen it. */
  close() {
    return new Promise((resolve) =>
      this.#pass(() => {
        this.peer.handle.setOpen(false);
        resolve();
      }),
    );
  }

  ref = () => this.handle.ref();
  unref = () => this.handle.unref();
  writableCorked = 1;
  cork() {}
  uncork() {}

  #pass(arrive) {
    const { thread } = this.peer;
    const { line } = this;
    line.arrivesAt = Math.max(line.arrivesAt, thread.loop.time + latency(thread));
    this.#onTheirWay.push(arrive);
    thread.loop.at(line.arrivesAt, thread, () => this.#onTheirWay.shift()());
  }
}

/**
 * A lane's process, as `spawn` gives it. Its two threads are threads of the simulated process, so they stall and
 * die with their host. `load` evaluates the code of one, with the modules that only it has.
 */
export class Child extends EventEmitter {
  exitCode = null;
  signalCode = null;
  killed = false;

  constructor(host, load) {
    super();
    const { process } = host;
    const [main, relay] = [process.newThread(), process.newThread()];
    const [[toRelay, ofRelay], [toLane, ofLane]] = [Socket.pair(host, relay), Socket.pair(host, main)];
    // A write is in the kernel at once, so the host's turn that reads one socket also reads what the other had by then.
    ofRelay.line = ofLane.line;
    const startsAt = host.loop.time + process.random.between(30, 90);
    Object.assign(this, { main, handle: new Handle(host).setOpen(true), stdio: { 3: toRelay, 4: toLane } });
    main.isChild = true;
    main.bornAt = relay.bornAt = host.loop.time;

    const worker = new EventEmitter();
    const parentPort = {
      postMessage(message, ports) {
        for (const port of ports) port.thread = main;
        main.after(latency(main), () => worker.emit('message', message));
      },
    };
    function Worker() {
      relay.after(0, () =>
        load(relay, 'relay', { net: { Socket: returning(ofRelay) }, worker_threads: { parentPort } }),
      );
      return worker;
    }
    const writeSync = (_, bytes) => {
      ofLane.write(bytes);
      return bytes.length;
    };
    const modules = { fs: { writeSync }, worker_threads: { Worker, isMainThread: true } };
    host.loop.at(startsAt, main, () => load(main, 'child', modules));

    main.onEnd = () => {
      relay.end();
      void Promise.all([ofRelay.close(), ofLane.close()]).then(() => {
        this.signalCode = 'SIGKILL';
        this.handle.setOpen(false);
        for (const event of ['exit', 'close']) this.emit(event, null, this.signalCode);
      });
    };
  }

  kill() {
    this.killed = true;
    this.main.loop.after(latency(this.main), undefined, () => this.main.end());
  }

  ref = () => this.handle.ref();
  unref = () => this.handle.unref();
}

/** A constructor that gives what is there already. */
const returning = (instance) => new Proxy(Object, { construct: () => instance });
