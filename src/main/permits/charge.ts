import { suggest } from '../../shared/checks.js';
import type { Definition } from '../../shared/definition.js';
import { digest } from '../../shared/digest.js';
import { InvalidDataError, InvalidOptionError } from '../../shared/errors.js';
import { toError } from '../../shared/failure.js';
import { aCost, aKey, type JobUse, type Use } from '../../shared/limit-use.js';
import type { Limit } from './limit.js';

/** One key of one limit, which has one ledger. The key `''` is none. */
export interface Account {
  readonly limit: Limit;
  readonly key: string;
}

/** What one start takes from an account. */
export interface Charge extends Account {
  readonly cost: number;
  /** Under `concurrency`: 1, or 0 for a call within a job that has a place already. */
  readonly places: number;
}

export type Limits = ReadonlyMap<string, Limit> | undefined;

/** Stands for all the keys of a limit. No user's key holds this character. */
export const EVERY_KEY = '\0';

/** The account on which a whole limit is paused. Nothing is ever charged to it. */
export const wholeOf = (limit: Limit): Account => ({ limit, key: EVERY_KEY });

export const idOf = ({ limit, key }: Account): string =>
  key === EVERY_KEY ? `whole-${limit.prefix}` : limit.prefix + key;

/** Whether the first account is the second, or the whole of its limit. */
export const covers = ({ limit, key }: Account, other: Account): boolean =>
  limit.prefix === other.limit.prefix && (key === EVERY_KEY || key === other.key);

/** `user` says who asks, as in `Job "sync"`. */
export function findLimit(limits: Limits, name: string, user: string): Limit {
  const limit = limits?.get(name);
  if (limit) return limit;
  const hint = suggest(name, [...(limits?.keys() ?? [])]);
  throw new InvalidOptionError(
    `${user} names the limit "${name}", which is not in the option "limits". ${hint}`,
  );
}

export const chargesOf = (limits: Limits, uses: readonly Use[], user: string): Charge[] =>
  uses.map(({ name, key, cost }) => ({ limit: findLimit(limits, name, user), key, cost, places: 1 }));

export function tooCostly({ limit, key, cost }: Charge, max: number): Error {
  const account = key ? `key "${key}" of the limit "${limit.name}"` : `the limit "${limit.name}"`;
  return new InvalidOptionError(
    `A cost of ${cost} is more than the "max" of ${account}, which is ${max}, so it could never start.`,
  );
}

export const isFixed = (use: JobUse): use is Use =>
  typeof use.key !== 'function' && typeof use.cost !== 'function';

/** A job's limits, with the keys and costs that its data gives. */
export function usesOf({ name: job, limit = [] }: Definition, data: unknown): Use[] {
  return limit.map((use) => {
    if (isFixed(use)) return use;
    const { name, key, cost } = use;
    try {
      return {
        name,
        key: typeof key === 'function' ? aKey(key(data), 'The key') : key,
        cost: typeof cost === 'function' ? aCost(cost(data), 'The cost') : cost,
      };
    } catch (cause) {
      const message = `Job "${job}" got data that does not suit its limit "${name}". ${toError(cause).message}`;
      throw new InvalidDataError(message, { cause });
    }
  });
}

/** Stores index a group, so it is no longer than a name. */
const LONGEST_GROUP = 255;

/** The same text in every process for the same name, keys and tenant. */
export function groupFor(name: string, uses: readonly { key: string }[], tenant = ''): string {
  let group = `${name.length}:${name}`;
  if (tenant) group = `@${tenant.length}:${tenant}:${group}`;
  for (const { key } of uses) if (key) group += `:${key.length}:${key}`;
  return group.length > LONGEST_GROUP ? `#${digest(group)}` : group;
}

function partsOf(group: string): string[] {
  const parts: string[] = [];
  for (let at = group[0] === '@' ? 1 : 0; at < group.length && group[0] !== '#'; ) {
    const start = group.indexOf(':', at) + 1;
    const length = Number(group.slice(at, start - 1));
    if (start === 0 || !(length > 0)) break;
    parts.push(group.slice(start, start + length));
    at = start + length + 1;
  }
  return parts;
}

/** The keys that `groupFor` was given, but for `''`. A group that is a digest tells none. */
export const keysIn = (group: string): string[] => partsOf(group).slice(group[0] === '@' ? 2 : 1);

/** The tenant that `groupFor` was given. A group that is a digest tells none. */
export const tenantIn = (group: string): string => (group[0] === '@' && partsOf(group)[0]) || '';
