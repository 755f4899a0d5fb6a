import { now } from '../../shared/clock.js';
import { type LimitUsage, limitUsage } from '../limits/usage.js';
import type { Core } from '../mill/core.js';

/** With more keys than this in use, a reading is kept for `KEPT` times as long as it took... */
const MANY_KEYS = 1000;
const KEPT = 50;
/** ...and stands in while the next is taken, until it is this old. */
const OLDEST = 60_000;

/** Reads the use of limits. That goes through every live key, so with many it is done aside, and seldom. */
export class LimitWatch {
  #kept: { usage: LimitUsage[]; at: number; renewAt: number } | undefined;

  constructor(private readonly core: Core) {}

  async read(): Promise<LimitUsage[]> {
    const kept = this.#kept;
    if (!kept || now() - kept.at > OLDEST) return this.#take();
    if (now() >= kept.renewAt) {
      kept.renewAt = Infinity;
      // The next caller takes a reading itself, and so hears of a failure that lasts.
      this.#take().catch(() => {
        this.#kept = undefined;
      });
    }
    return structuredClone(kept.usage);
  }

  async #take(): Promise<LimitUsage[]> {
    const began = now();
    const usage = await limitUsage(this.core);
    const at = now();
    const renewAt = at + Math.min(KEPT * (at - began), OLDEST / 2);
    const keys = usage.reduce((sum, limit) => sum + limit.keys, 0);
    this.#kept = keys > MANY_KEYS ? { usage: structuredClone(usage), at, renewAt } : undefined;
    return usage;
  }
}
