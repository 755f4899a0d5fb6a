export type { ScheduleOptions, ScheduleSpec } from '../../shared/schedule-spec.js';
export type { Preset, PresetSpec, Presets, Schedule, Schedules } from './api.js';
