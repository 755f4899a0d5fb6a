import { nodeOf } from './machine/node.mjs';
import { Process } from './machine/process.mjs';
import { Handle, timersOf } from './machine/timers.mjs';
import { driverOn } from './store/driver.mjs';
import { Link } from './store/link.mjs';
import { defineJobs } from './workload/jobs.mjs';
import { definePlugin } from './workload/plugin.mjs';

const ALWAYS_HEARD = ['completed', 'dead', 'cancelled', 'error'];

/**
 * A process with a mill in it, as a script drives it. In its `role`, `work`, `threads` and `recycle` are the mill's options and
 * `options` holds more, `bare` leaves out definitions and limits, `hears` names more events to listen for, and `roundTrip` and
 * `skew` are milliseconds.
 */
export class Member {
  /** `opening`, `open`, `closing` or `closed`. */
  state = 'opening';
  closingAt = Infinity;
  closedAt = Infinity;
  mill = undefined;
  /** By how much its wall clock has been set back in all. */
  clockSetBack = 0;
  /** The calls that have not settled. */
  calls = new Set();

  constructor(world, pid, role = {}) {
    const { setup } = world;
    this.world = world;
    this.openingAt = world.time;
    this.role = { work: true, threads: 2, hears: [], roundTrip: setup.roundTrip, skew: 0, ...role };
    this.process = Object.assign(new Process(world, pid), { member: this, skew: this.role.skew });
    this.name = this.process.name;
    const network = { roundTrip: this.role.roundTrip, timeout: setup.callTimeout, inOrder: setup.inOrder };
    this.links = [...world.stores.values()].map((store) => new Link(this, store, network));
    /** The rest of the program, which keeps the process alive until it is closed. */
    this.program = new Handle(this.process.main).setOpen(true);
    world.on('processEnded', (process) => {
      if (process === this.process) for (const call of this.calls) call.resolve(call);
    });
    world.emit('spawn', this);
    this.opened = this.call('createMill', () => this.#open()).then(() => this.state === 'open');
  }

  get isOpen() {
    return this.state === 'open' && this.process.alive;
  }

  /** Where the jobs of one of its connections live: in a store that all share, or in this process. */
  scopeOf(connection = 'default') {
    const to = this.world.setup.connections[connection];
    const store = this.world.stores.get(to);
    return { name: store ? to : `${this.name}:${connection}`, store, inline: to === 'sync' };
  }

  /**
   * Calls `act` with the mill, in this process. Resolves to the call, which then has a `value` or an `error`,
   * or neither if the process has ended. `details` are for the checks.
   */
  call(method, act, details) {
    const { world, process } = this;
    return new Promise((resolve) => {
      const call = {
        member: this,
        method,
        ...details,
        calledAt: Infinity,
        answeredAt: Infinity,
        ok: false,
        resolve,
      };
      if (!process.alive) return resolve(call);
      this.calls.add(call);
      process.main.after(0, async () => {
        call.calledAt = world.time;
        world.emit('call', call);
        try {
          call.value = await act(this.mill, call);
          call.ok = true;
        } catch (error) {
          call.error = error;
        }
        if (!process.alive) return;
        this.calls.delete(call);
        call.answeredAt = world.time;
        world.emit('answer', call);
        resolve(call);
      });
    });
  }

  close(timeout) {
    const close = async (mill) => {
      if (this.state === 'open') Object.assign(this, { state: 'closing', closingAt: this.world.time });
      const closed = await mill.close(timeout === undefined ? {} : { timeout });
      if (this.state === 'closing') Object.assign(this, { state: 'closed', closedAt: this.world.time });
      return closed;
    };
    return this.call('close', close, { timeout });
  }

  /** The program comes to its end, and leaves the process to whatever the mill holds. */
  leave() {
    return this.call('leave', () => void this.program.setOpen(false));
  }

  /** A timer of the program's own. */
  sleep(duration) {
    return new Promise((resolve) => timersOf(this.process.main).setTimeout(resolve, duration));
  }

  kill() {
    if (this.process.alive) this.process.suffer('kill', this.world.time, this.world.time);
    this.process.end('killed');
  }

  async #open() {
    const { world, role, process } = this;
    const { setup, code } = world;
    const load = (thread, entry, modules) => {
      const node = nodeOf(thread, undefined, modules);
      const loaded = code[entry](world, {
        ...node,
        definitions: () => defineJobs(loaded, thread, node).map(checkedForm),
        plugin: () => definePlugin(loaded, thread),
      });
      return loaded;
    };
    const node = nodeOf(process.main, load);
    this.threadmill = code.main(world, node);
    const connect = (to) => {
      const link = this.links.find(({ store }) => store.name === to);
      return link ? driverOn(link.store, link, setup) : to;
    };
    const log = (level) => (line) => world.emit('logged', this, level, line);
    const mill = await this.threadmill.createMill({
      connections: Object.fromEntries(
        Object.entries(setup.connections).map(([name, to]) => [name, connect(to)]),
      ),
      ...(!role.bare && { jobs: defineJobs(this.threadmill, process.main, node), limits: setup.limits }),
      ...(setup.hasPlugin && { plugins: [definePlugin(this.threadmill, process.main)] }),
      work: role.work,
      threads: role.threads,
      recycle: role.recycle,
      pools: { side: { threads: 1 } },
      ...role.options,
      queues: setup.queues,
      lease: setup.lease,
      keep: setup.keep,
      logger: { debug() {}, info() {}, warn: log('warn'), error: log('error') },
    });
    for (const event of [...ALWAYS_HEARD, ...role.hears]) {
      mill.on(event, (subject) => process.alive && world.emit('event', this, event, subject));
    }
    Object.assign(this, { mill, state: 'open', openedAt: world.time });
  }
}

/** A definition as a thread finds it in a job file. */
const checkedForm = (definition) => definition[Symbol.for('threadmill.definition')];
