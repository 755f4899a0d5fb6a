import { AsyncLocalStorage } from 'node:async_hooks';
import type { Link } from '../job/link.js';

/** A step whose function is running. */
export interface Scope {
  readonly link: Link;
  /** The context through which it was called. */
  readonly job: object;
  readonly name: string;
  /** By their digest, how many calls of `job.add` and `job.addMany` it has made. */
  adds?: Map<string, number>;
  isOver?: boolean;
  /** Stops waiting for its function, which will never return. */
  abandon(): void;
}

const storage = new AsyncLocalStorage<Scope>();
let open = 0;

/** The step that the running code is in. */
export function currentScope(): Scope | undefined {
  const scope = storage.getStore();
  return scope?.isOver ? undefined : scope;
}

/** The same, if it is a step of this job. */
export function scopeOf(link: Link): Scope | undefined {
  const scope = currentScope();
  return scope?.link === link ? scope : undefined;
}

/** Calls a step's function. Resolves to nothing if it was abandoned. */
export async function inScope(
  step: Pick<Scope, 'link' | 'job' | 'name'>,
  run: () => unknown,
): Promise<{ value: unknown } | undefined> {
  const scope: Scope = { ...step, abandon: () => {} };
  open++;
  try {
    return await new Promise((resolve, reject) => {
      scope.abandon = () => resolve(undefined);
      Promise.resolve(storage.run(scope, run)).then((value) => resolve({ value }), reject);
    });
  } finally {
    scope.isOver = true;
    // Before Node 24, a storage that is in use slows every promise of its thread.
    if (--open === 0) storage.disable();
  }
}
