import { now } from '../../shared/clock.js';
import { type LimitUsage, limitUsage } from '../limits/usage.js';
import type { Core } from '../mill/core.js';

/** With more keys than this in use, a reading is kept for `KEPT` times as long as it took. */
const MANY_KEYS = 1000;
const KEPT = 50;

/** Reads the use of limits. That goes through every live key, so with many it is done less often. */
export function watchLimits(core: Core): () => Promise<LimitUsage[]> {
  let latest = { usage: [] as LimitUsage[], until: 0 };
  return async () => {
    const began = now();
    if (began < latest.until) return structuredClone(latest.usage);
    const usage = await limitUsage(core);
    const keys = usage.reduce((sum, limit) => sum + limit.keys, 0);
    if (keys > MANY_KEYS) latest = { usage: structuredClone(usage), until: now() + KEPT * (now() - began) };
    return usage;
  };
}
