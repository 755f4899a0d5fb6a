export type LimitUsage = never;
