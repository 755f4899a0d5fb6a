import type { Core, Part } from '../mill/core.js';

export type Stats = object;
export type Alert = object;
export type MonitoringOptions = object;
export const monitoringOptions = {};
export type MonitoringApi = object;

export const monitoringPart = (_core: Core): Part<MonitoringApi> => ({ api: {} });
