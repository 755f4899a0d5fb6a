import { suggest } from '../../shared/checks.js';
import type { Definition } from '../../shared/definition.js';
import { DEFAULT_POOL } from '../../shared/definition.js';
import { InvalidOptionError, UnknownJobError } from '../../shared/errors.js';
import { runnerFor } from '../../shared/job/batch-runner.js';
import type { Runner } from '../../shared/job/runner.js';
import type { HandlerSource, PluginSource } from '../../shared/lane/protocol.js';
import type { Plugins } from '../../shared/plugins/plugins.js';
import { codeFor } from './job-code.js';

/** The milliseconds that a job is taken to run for until it has run. It then counts as long. */
export const UNKNOWN_RUN_TIME = 30;

/** Where jobs run: on the main thread, or in the threads or the processes of one pool. */
export interface Target {
  readonly runIn: 'main' | 'thread' | 'process';
  readonly pool: string;
  /** Of its jobs. The list is replaced, never changed. */
  names: readonly string[];
}

/** A registered job. */
export interface Handler {
  readonly index: number;
  readonly definition: Definition;
  readonly target: Target;
  /** Where its lanes find it; `undefined` if it runs on the main thread. */
  readonly source: HandlerSource | undefined;
  /** Runs it on the main thread. */
  readonly runner: Runner;
  /** Its recent running time, in milliseconds. */
  runTime: number;
}

export interface MillPlugins {
  readonly plugins: Plugins;
  /** Where the lanes of a job find them. Throws if one has no file. */
  sourcesFor(job: string): readonly PluginSource[];
}

/** The jobs that a mill knows, by name. */
export class Registry {
  /** The list is replaced, never changed. */
  names: readonly string[] = [];
  readonly main: Target = { runIn: 'main', pool: DEFAULT_POOL, names: [] };
  /** Those that have jobs, in the order in which they got their first. */
  readonly targets: Target[] = [];
  /** The names of the jobs that have a `limit`. */
  limited: readonly string[] = [];
  /** Parts check a definition here before it is registered, and may throw. */
  readonly checks: ((definition: Definition) => void)[] = [];
  /** Parts learn here of each definition that has been registered. */
  readonly listeners: ((definition: Definition) => void)[] = [];
  readonly #handlers = new Map<string, Handler>();

  /** Without `usesPools`, a job needs no file. */
  constructor(
    readonly usesPools: boolean,
    private readonly plugins?: MillPlugins,
  ) {}

  get all(): Handler[] {
    return [...this.#handlers.values()];
  }

  find(name: string): Handler | undefined {
    return this.#handlers.get(name);
  }

  get(name: string): Handler {
    const handler = this.#handlers.get(name);
    if (handler) return handler;
    const cure = 'A job must be in the option "jobs", or be given to register.';
    throw new UnknownJobError(`Unknown job "${name}". ${suggest(name, this.names)} ${cure}`);
  }

  /** `file` is one that a thread can import the definition from. */
  add(definition: Definition, file: string | undefined): Handler {
    const { name } = definition;
    const known = this.#handlers.get(name);
    if (known?.definition === definition) return known;
    if (known) throw twoJobs(known.definition, definition);
    const { runIn = 'thread', pool = DEFAULT_POOL } = definition;
    const inPool = this.usesPools && runIn !== 'main';
    if (inPool && !file) {
      throw new InvalidOptionError(
        `Job "${name}" cannot run in a ${runIn}, because no job file exports it. ` +
          "Export it from a file of its own, or give it runIn: 'main'.",
      );
    }
    for (const check of this.checks) check(definition);
    const index = this.#handlers.size;
    const source =
      inPool && file
        ? { index, name, plugins: this.plugins?.sourcesFor(name), ...codeFor(definition, file) }
        : undefined;
    const target = inPool ? this.#targetFor(runIn, pool) : this.main;
    if (target.names.length === 0) this.targets.push(target);
    target.names = [...target.names, name];
    const handler = {
      index,
      definition,
      target,
      source,
      runner: runnerFor(definition),
      runTime: UNKNOWN_RUN_TIME,
    };
    this.#handlers.set(name, handler);
    this.names = [...this.names, name];
    if (definition.limit !== undefined) this.limited = [...this.limited, name];
    for (const listener of this.listeners) listener(definition);
    return handler;
  }

  #targetFor(runIn: Target['runIn'], pool: string): Target {
    return (
      this.targets.find((each) => each.runIn === runIn && each.pool === pool) ?? { runIn, pool, names: [] }
    );
  }
}

function twoJobs(first: Definition, second: Definition): Error {
  const [one, other] = [first, second].map(({ source }) => source ?? 'a call of register');
  return new InvalidOptionError(`Two jobs are named "${first.name}": one in ${one}, and one in ${other}.`);
}
