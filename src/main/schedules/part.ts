import type { JobTarget } from '../../shared/definition.js';
import { UnsupportedError } from '../../shared/errors.js';
import type { Core, Part } from '../mill/core.js';

export interface SchedulesApi {
  schedule(job: JobTarget, data: unknown, options: object): Promise<unknown>;
}

export const schedulesPart = (_core: Core): Part<SchedulesApi> => ({
  api: { schedule: () => Promise.reject(new UnsupportedError('Schedules are not built yet.')) },
});
