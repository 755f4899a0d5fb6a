import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import type { Driver, Feature } from '../drivers/driver.js';
import { has } from '../drivers/features.js';
import { Probe } from './probe.js';

/**
 * Makes a driver that is not yet open. `store` is lower-case letters, digits and `_`: use it as a schema,
 * prefix or file name. A new name must give an empty store, and the same name the same store.
 */
export type MakeDriver = (store: string) => Driver | Promise<Driver>;

/** A part that a driver may have, or the trait `durable`. */
export type Need = 'durable' | 'channel' | 'flow' | 'journals';

/** One promise of the driver seam. */
export interface ConformanceCase {
  readonly name: string;
  /** What a driver must have for this case to apply. */
  readonly needs: Need | undefined;
  /** What it must have as well. */
  readonly alsoNeeds?: Need | undefined;
  /** It does not apply to a driver that lacks one of these. */
  readonly features: readonly Feature[];
  /** Rejects if the driver breaks the promise. It closes every driver that it makes. */
  run(makeDriver: MakeDriver): Promise<void>;
}

/** Opens one more driver on the case's store. */
export type Connect = () => Promise<Probe>;

export const applies = (
  { needs, alsoNeeds, features }: Pick<ConformanceCase, 'needs' | 'alsoNeeds' | 'features'>,
  driver: Driver,
): boolean =>
  features.every((feature) => has(driver.traits, feature)) &&
  [needs, alsoNeeds].every(
    (need) => need === undefined || (need === 'durable' ? driver.traits.durable : driver[need] !== undefined),
  );

const OF_A_DATABASE: readonly Feature[] = ['records', 'cells', 'deadLetters', 'renewal', 'fencing'];

const WITH_PRIORITY: readonly Feature[] = [...OF_A_DATABASE, 'priority'];

type Needed = Need | [Need, Need] | undefined;

/** A case that opens its drivers itself. */
export function shared(
  needed: Needed,
  name: string,
  body: (connect: Connect) => Promise<void>,
  features = OF_A_DATABASE,
): ConformanceCase {
  const [needs, alsoNeeds] = [needed].flat();
  const run = async (makeDriver: MakeDriver): Promise<void> => {
    const store = `case_${randomBytes(6).toString('hex')}`;
    const probes: Probe[] = [];
    try {
      await body(async () => {
        const driver = await makeDriver(store);
        const all = [needed ?? [], features].flat().join('", "');
        assert.ok(
          applies({ needs, alsoNeeds, features }, driver),
          `This case needs "${all}". Choose cases with casesFor().`,
        );
        const probe = new Probe(driver);
        probes.push(probe);
        await driver.open();
        return probe;
      });
    } finally {
      await Promise.all(probes.map((probe) => probe.close()));
    }
  };
  return { name, needs, alsoNeeds, features, run };
}

/** A case for every driver that keeps records. */
export const always = (name: string, body: (store: Probe) => Promise<void>): ConformanceCase =>
  shared(undefined, name, async (connect) => body(await connect()));

/** A case for durable drivers that needs one instance. */
export const durable = (name: string, body: (store: Probe) => Promise<void>): ConformanceCase =>
  shared('durable', name, async (connect) => body(await connect()));

/** A case for drivers that have `flow`. */
export const flowing = (name: string, body: (store: Probe) => Promise<void>): ConformanceCase =>
  shared('flow', name, async (connect) => body(await connect()));

/** A case whose jobs have priorities. */
export const ranked = (
  name: string,
  body: (store: Probe) => Promise<void>,
  needs?: Needed,
): ConformanceCase => shared(needs, name, async (connect) => body(await connect()), WITH_PRIORITY);
