import { decode } from '../codec/decode.js';
import { NO_TYPES, Types, type ValueType } from '../codec/types.js';
import { InvalidDataError, InvalidOptionError } from '../errors.js';
import { toError } from '../failure.js';
import { snapshotText } from '../snapshot.js';
import { callAround } from './around.js';

/** What plugins captured at a call: by plugin, a snapshot as text. */
export type Captured = Readonly<Record<string, string>>;

/** Which of a job's functions is being called. */
export type JobPart = 'run' | 'failed';

/** A plugin as threadmill reads it. `job` is a `JobContext`. */
export interface PluginDefinition {
  readonly name: string;
  readonly types?: ReadonlyMap<string, ValueType>;
  capture?(): unknown;
  around?(job: object, captured: unknown, next: () => unknown, part: JobPart): unknown;
  teardown?(): unknown;
}

/** It is stored with every job of the call, and counts against no bound on their data. */
const MAX_CAPTURED = 32 * 1024;

/** The plugins of one mill, as one thread has them. The first is the outermost. */
export class Plugins {
  readonly types: Types;
  /** Some plugin has an `around`. */
  readonly wraps: boolean;
  /** Some plugin has a `capture`. */
  readonly captures: boolean;
  readonly #capturing: readonly PluginDefinition[];
  readonly #wrapping: readonly PluginDefinition[];

  constructor(readonly all: readonly PluginDefinition[]) {
    this.types = typesOf(all);
    this.#capturing = all.filter(({ capture }) => capture);
    this.#wrapping = all.filter(({ around }) => around);
    this.captures = this.#capturing.length > 0;
    this.wraps = this.#wrapping.length > 0;
  }

  capture(): Captured | undefined {
    if (!this.captures) return undefined;
    const entries: [string, string][] = [];
    let size = 0;
    for (const { name, capture } of this.#capturing) {
      const text = snapshotText(capture?.(), this.types, 'value', `Plugin "${name}" captured a value`);
      size += text.length;
      if (size > MAX_CAPTURED) {
        throw new InvalidDataError(
          `Plugin "${name}" captured ${text.length} characters, and a mill's plugins may capture ${MAX_CAPTURED} in all. Capture an id.`,
        );
      }
      if (text) entries.push([name, text]);
    }
    return entries.length > 0 ? Object.fromEntries(entries) : undefined;
  }

  /** Calls `run` inside every plugin's `around`. */
  around(job: object, captured: Captured | undefined, part: JobPart, run: () => unknown): unknown {
    const enter = (depth: number): unknown => {
      const plugin = this.#wrapping[depth];
      if (!plugin) return run();
      const { name, around } = plugin;
      const text = captured && Object.hasOwn(captured, name) ? captured[name] : undefined;
      const own = decode(text ?? '', true, this.types);
      return callAround(
        name,
        (next) => around?.(job, own, next, part),
        () => enter(depth + 1),
      );
    };
    return enter(0);
  }

  /** Resolves to the errors that this threw. The first plugin is torn down last. */
  async teardown(): Promise<Error[]> {
    const errors: Error[] = [];
    for (const { teardown } of this.all.toReversed()) {
      try {
        await teardown?.();
      } catch (error) {
        errors.push(toError(error));
      }
    }
    return errors;
  }
}

export const NO_PLUGINS = new Plugins([]);

function typesOf(plugins: readonly PluginDefinition[]): Types {
  const byName = new Map<string, ValueType>();
  for (const plugin of plugins) {
    for (const [name, type] of plugin.types ?? []) {
      const first = plugins.find(({ types }) => types?.has(name));
      if (first !== plugin)
        throw new InvalidOptionError(
          `Plugins "${first?.name}" and "${plugin.name}" both define the type "${name}".`,
        );
      byName.set(name, type);
    }
  }
  return byName.size > 0 ? new Types(byName) : NO_TYPES;
}
