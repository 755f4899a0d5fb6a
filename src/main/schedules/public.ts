export type { ScheduleOptions, ScheduleSpec } from '../../shared/schedule-spec.js';
export type { Schedule, Schedules } from './api.js';
export type { Preset, PresetSpec, Presets } from './presets/api.js';
