import { anObject } from '../../shared/checks.js';
import type { Definition } from '../../shared/definition.js';
import type { Duration } from '../../shared/duration.js';
import { UnsupportedError } from '../../shared/errors.js';
import type { Connection } from '../connection/connection.js';
import type { Gate, Unhold } from '../dispatch/gate.js';
import type { Core, Part } from '../mill/core.js';

export interface Rate {
  max: number;
  per: Duration;
}

export const aRate = anObject;

export type LimitOptions = object;
export const limitOptions = {};
export type LimitsApi = object;

/** The group of a job whose definition has a `limit`. Throws if its key or cost is unfit. */
export const groupOf = (_core: Core, _definition: Definition, _data: unknown): string => '';

/** Called while the connection is being constructed, before it is open. */
export const createGate = (_core: Core, _connection: Connection, _unhold: Unhold): Gate => ({
  cap: () => 1,
  take: () => Promise.reject(new UnsupportedError('Limits are not built yet.')),
  defer() {},
});

export const limitsPart = (_core: Core): Part<LimitsApi> => ({ api: {} });
