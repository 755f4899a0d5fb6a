import { anObject, type Check } from './checks.js';

export type ScheduleSpec = Record<string, unknown>;

export const aScheduleSpec: Check<ScheduleSpec> = anObject;
