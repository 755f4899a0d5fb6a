import { EventEmitter } from 'node:events';
import { createRequire } from 'node:module';
import { Child } from './child.mjs';
import { asyncHooksOf } from './context.mjs';
import { EPOCH } from './loop.mjs';
import { comlink, workerThreadsOf } from './messages.mjs';
import { piscinaOf } from './piscina.mjs';
import { timerPromisesOf, timersOf } from './timers.mjs';

const requireReal = createRequire(import.meta.url);

/** Modules that give the same answers on every run. Any other that is not simulated here is empty. */
const PURE = new Set(['events', 'path', 'url', 'util', 'v8', 'acorn', 'cron-parser']);

const ignore = () => {};

/** Nothing is ever collected. */
class Registry {
  register() {}
  unregister() {}
}

/** A process's stack cannot be read. Half the time it takes the mill a while to find that out. */
const inspectorOf = (thread) => ({
  Session: class {
    connect() {}
    connectToMainThread() {}
    disconnect() {}
    post(_method, _params, answer) {
      if (thread.process.random.chance(0.5)) thread.after(1, () => answer(new Error('No inspector')));
    }
  },
});

/** Nor can a thread's. This is the `Worker` that would read it, which takes a while to start. */
const stackReaderOf = (thread) =>
  class extends EventEmitter {
    #readyAt = thread.loop.time + thread.process.random.between(5, 40);
    unref() {}
    async terminate() {}
    postMessage({ id }) {
      const wait =
        Math.max(this.#readyAt - thread.loop.time, 0) + (thread.process.random.chance(0.5) ? 1 : 150);
      thread.after(wait, () => this.emit('message', { id, stack: { frames: [] } }));
    }
  };

function processOf(thread, require) {
  const { signals, process } = thread;
  return {
    pid: process.pid,
    platform: 'linux',
    argv: [],
    execArgv: [],
    env: {},
    versions: globalThis.process.versions,
    stdout: {},
    stderr: {},
    hrtime: { bigint: () => BigInt(Math.round(1e6 * thread.loop.time)) },
    cwd: () => '/',
    memoryUsage: { rss: () => 0 },
    getBuiltinModule: require,
    on: (event, listener) => signals.on(event, listener),
    off: (event, listener) => signals.off(event, listener),
    nextTick: (run, ...args) => thread.loop.next(thread, () => run(...args)),
    emitWarning: (warning) => process.world.fail('error', `${thread.name} warned: ${warning}`),
    /** Unlike the real one, it returns. */
    exit(code) {
      signals.emit('exit', code);
      thread.end();
    },
  };
}

/**
 * Node.js as one simulated thread sees it: its globals, and a `require` of its modules. `load` evaluates the
 * code of a thread that it starts. `more` is added to its modules.
 */
export function nodeOf(thread, load, more = {}) {
  const { process } = thread;
  const { random, world } = process;
  const timers = timersOf(thread);
  // The threads of a lane's process have a clock of their own.
  const bornAt = thread.bornAt ?? process.bornAt;
  const performance = { now: () => world.readClock() - bornAt, timeOrigin: EPOCH + bornAt + process.skew };
  const randomUUID = () => random.uuid();
  const modules = {
    async_hooks: asyncHooksOf(),
    child_process: {
      spawn: () => new Child(thread, load),
      spawnSync: ignore,
      execSync: ignore,
      execFileSync: ignore,
    },
    comlink,
    crypto: { createHash: requireReal('node:crypto').createHash },
    diagnostics_channel: { subscribe: ignore, unsubscribe: ignore },
    fs: { access: ignore, existsSync: () => false },
    inspector: inspectorOf(thread),
    module: { createRequire: () => require, syncBuiltinESMExports: ignore },
    os: {
      availableParallelism: () => 3,
      hostname: () => process.name,
      constants: { priority: {} },
      getPriority: ignore,
      setPriority: ignore,
    },
    perf_hooks: { performance, monitorEventLoopDelay: () => ({ enable: ignore, disable: ignore }) },
    piscina: piscinaOf(thread, (worker) => load(worker, 'worker').task),
    timers,
    'timers/promises': timerPromisesOf(thread),
    worker_threads: { ...workerThreadsOf(thread), Worker: stackReaderOf(thread) },
  };

  for (const [name, members] of Object.entries(more)) modules[name] = { ...modules[name], ...members };

  function require(specifier) {
    const name = specifier.replace('node:', '');
    return modules[name] ?? (PURE.has(name) ? requireReal(specifier) : {});
  }

  function SharedBuffer(size) {
    return world.memory.allocate(size);
  }

  return {
    ...timers,
    require,
    performance,
    process: processOf(thread, require),
    globalThis: { queueMicrotask },
    crypto: { randomUUID },
    Atomics: world.memory.atomicsOf(thread),
    SharedArrayBuffer: SharedBuffer,
    FinalizationRegistry: Registry,
    dateNow: process.wallTime,
    mathRandom: random.next,
  };
}
