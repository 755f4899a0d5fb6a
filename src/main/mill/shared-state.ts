import { isObject, suggest } from '../../shared/checks.js';
import { InvalidOptionError } from '../../shared/errors.js';
import { createStore, type Store, type StoreCells } from '../../shared/store.js';
import { patiently } from '../connection/persist.js';
import { demand } from '../drivers/features.js';
import type { Core, Part } from './core.js';

/** What jobs share with the program around them: the store, and the services. */
export function sharedStatePart(core: Core): Part<{ readonly store: Store }> {
  const cellsNow = () => {
    core.assertOpen(true);
    const { traits, cells } = core.connection().driver;
    demand(traits, 'cells', 'Using the store');
    return cells;
  };
  const cells: StoreCells = {
    read: async (key) => (await patiently(() => cellsNow().read([key]))).values.get(key) ?? null,
    // A conditional swap that is made twice would report a conflict with itself, and be applied again.
    swap: async (change) =>
      change.expect === undefined ? patiently(() => cellsNow().swap([change])) : cellsNow().swap([change]),
  };

  return {
    api: { store: createStore(cells) },
    calls: {
      readCell: (_, key: string) => cells.read(key),
      swapCell: (_, change: Parameters<StoreCells['swap']>[0]) => cells.swap(change),
      service: (_, path: string[], args: unknown[]) => callService(core.settings.services ?? {}, path, args),
    },
  };
}

export function callService(services: object, path: string[], args: unknown[]): unknown {
  let owner: unknown;
  let member: unknown = services;
  for (const [depth, key] of path.entries()) {
    owner = member;
    member = isObject(owner) || typeof owner === 'function' ? Reflect.get(owner, key) : undefined;
    if (member !== undefined) continue;
    const hint = suggest(key, isObject(owner) ? Object.keys(owner) : []);
    throw new InvalidOptionError(
      `The option "services" has no ${path.slice(0, depth + 1).join('.')}. ${hint}`,
    );
  }
  if (typeof member === 'function') return Reflect.apply(member, owner, args);
  throw new InvalidOptionError(`${['services', ...path].join('.')} is not a function.`);
}
