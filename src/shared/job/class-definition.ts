import { fileURLToPath } from 'node:url';
import { types } from 'node:util';
import { anObject } from '../checks.js';
import { checkDefinition, type Definition } from '../definition.js';
import { InvalidOptionError } from '../errors.js';
import type { JobContext } from './context.js';
import { RUNNING_CLASSES } from './running-classes.js';

interface Instance {
  init?(): unknown;
  handle?(): unknown;
  completed?(result: unknown): unknown;
  failed?(error: Error): unknown;
}

type AnyClass = (abstract new () => Instance) & { prototype: Instance; options?: unknown };

const definitions = new WeakMap<AnyClass, Definition>();

/** `undefined` for a class without `handle`, which is only a base for others. */
export function definitionOfClass(jobClass: AnyClass): Definition | undefined {
  if (typeof jobClass.prototype.handle !== 'function') return undefined;
  const definition = definitions.get(jobClass) ?? define(jobClass);
  definitions.set(jobClass, definition);
  return definition;
}

function define(jobClass: AnyClass): Definition {
  const source = fileOf(jobClass);
  const { name = jobClass.name, ...options } = optionsOf(jobClass);
  // Loaders call a nameless default export "default", or name it after its file and "_default".
  if (name === jobClass.name && /^$|(?:^|_)default$/.test(jobClass.name)) {
    throw new InvalidOptionError(
      `The job class in ${source} has no name. Name it, or set "name" in its options.`,
    );
  }

  const create = (data: unknown, job: JobContext<unknown>): Instance =>
    Object.assign(Reflect.construct(jobClass, []), { data, job });

  async function call(data: unknown, job: JobContext<unknown>, use: (instance: Instance) => unknown) {
    RUNNING_CLASSES.add(job);
    try {
      return await use(create(data, job));
    } finally {
      RUNNING_CLASSES.delete(job);
    }
  }

  async function* generate(data: unknown, job: JobContext<unknown>) {
    RUNNING_CLASSES.add(job);
    try {
      const instance = create(data, job);
      await instance.init?.();
      const result: unknown = yield* instance.handle?.() as AsyncGenerator;
      await instance.completed?.(result);
      return result;
    } finally {
      RUNNING_CLASSES.delete(job);
    }
  }

  const perform = (data: unknown, job: JobContext<unknown>) =>
    call(data, job, async (instance) => {
      if (instance.init) await instance.init();
      const result = await instance.handle?.();
      if (instance.completed) await instance.completed(result);
      return result;
    });
  const run = types.isGeneratorFunction(jobClass.prototype.handle) ? generate : perform;
  const failed = (error: Error, data: unknown, job: JobContext<unknown>) =>
    call(data, job, (instance) => instance.failed?.(error));
  return checkDefinition({ ...options, name, run, failed: jobClass.prototype.failed && failed }, source);
}

/** A class inherits its parents' options, except `name` and `schedule`, which must be its own. */
function optionsOf(jobClass: AnyClass | null): Record<string, unknown> {
  if (!jobClass) return {};
  const { name: _, schedule: __, ...inherited } = optionsOf(Object.getPrototypeOf(jobClass));
  if (!Object.hasOwn(jobClass, 'options')) return inherited;
  return { ...inherited, ...anObject(jobClass.options, `"options" of class ${jobClass.name}`) };
}

let probe: { stack?: string } | undefined;

/** `Job`'s constructor calls this. During `fileOf` it throws, before any field of the subclass is made. */
export function noteConstruction(): void {
  if (!probe) return;
  Error.captureStackTrace(probe);
  throw probe;
}

/** Nothing runs when a class is declared, so its file is read off the stack of a construction that is cut short. */
function fileOf(jobClass: AnyClass): string | undefined {
  const { prepareStackTrace, stackTraceLimit } = Error;
  Error.stackTraceLimit = 50;
  Error.prepareStackTrace = (_, sites) => {
    const outside = sites.findIndex((site, depth) => depth > 0 && !site.isConstructor());
    return sites[outside - 1]?.getFileName() ?? undefined;
  };
  probe = {};
  try {
    Reflect.construct(jobClass, []);
  } catch {}
  const file = probe.stack;
  probe = undefined;
  Object.assign(Error, { prepareStackTrace, stackTraceLimit });
  return file?.startsWith('file:') ? fileURLToPath(file) : file;
}
