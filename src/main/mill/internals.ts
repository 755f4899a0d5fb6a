import { refuse } from '../../shared/checks.js';
import type { Admission } from '../admission/admission.js';
import type { Destination } from '../admission/destination.js';
import type { Catalogs } from '../catalog/catalogs.js';
import type { Changes } from '../records/changes.js';
import type { Registry } from '../registry/registry.js';
import type { Runtime } from '../runtime/runtime.js';
import type { Scheduler } from '../scheduler/scheduler.js';
import type { JournalStore } from '../store/journal-store.js';

/** What the HTTP API and the command line see of a mill, beyond its public calls. */
export interface MillInternals {
  readonly runtime: Runtime;
  readonly registry: Pick<Registry, 'names'>;
  readonly admission: Pick<Admission, 'definitionFor' | 'knownDefinition'>;
  readonly scheduler: Pick<Scheduler, 'running' | 'pools'>;
  readonly connections: readonly (Destination & { readonly journals: JournalStore })[];
  readonly catalogs: Pick<Catalogs, 'of'>;
  readonly changes: Changes;
  readonly work: boolean | ReadonlySet<string>;
}

/** Where a mill keeps them. It is the same in every copy of the package. */
export const INTERNALS = Symbol.for('threadmill.core');

export function internalsOf(mill: unknown): MillInternals {
  const internals = (mill as { [INTERNALS]?: MillInternals } | undefined)?.[INTERNALS];
  return internals ?? refuse('The mill', 'what createMill resolves to', mill);
}
