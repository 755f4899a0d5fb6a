import { aName, type Check } from './checks.js';

export type LimitUse<_Data> = string;

export const aLimitUse: Check<string> = aName;
