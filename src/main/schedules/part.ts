import { UnsupportedError } from '../../shared/errors.js';
import type { Core, Part } from '../mill/core.js';
import type { Presets, Schedules, SchedulesApi } from './api.js';

export type { SchedulesApi };

const notBuilt = () => Promise.reject(new UnsupportedError('Schedules are not built yet.'));
const pending = new Proxy({}, { get: () => notBuilt });

export const schedulesPart = (_core: Core): Part<SchedulesApi> => ({
  api: { schedule: notBuilt, schedules: pending as Schedules, presets: pending as Presets },
});
