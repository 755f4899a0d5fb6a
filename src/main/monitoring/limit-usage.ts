interface Usage {
  max: number | undefined;
  per: number | undefined;
  concurrency: number | undefined;
  used: number;
  running: number;
}

export interface LimitUsage extends Usage {
  name: string;
  keys: number;
  busiest: (Usage & { key: string; pausedUntil: number | undefined })[];
}

export interface Holdup {
  kind: string;
  limit: string;
  key: string | undefined;
  until: number | undefined;
}

// There are no limits yet, so none is in use and none holds a job.
export const limitUsage = async (_: unknown): Promise<LimitUsage[]> => [];
export const whatHolds = async (..._: unknown[]): Promise<Holdup | undefined> => undefined;
