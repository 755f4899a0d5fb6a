import type { Counts } from '../drivers/driver.js';

/** Rates are taken over this many milliseconds... */
const SPAN = 10_000;
/** ...from readings at least this far apart. */
const STEP = 500;

/** Jobs, or jobs a second. */
export interface InAndOut {
  added: number;
  finished: number;
}

export type QueueRates = [queue: string, perSecond: InAndOut][];

interface Reading {
  at: number;
  totals: Map<string, InAndOut>;
}

/** Turns a store's running totals into rates, which therefore count the jobs of every process. */
export class Flow {
  /** As of the last reading; `undefined` until there have been two. */
  rates: QueueRates | undefined;
  #readings: Reading[] = [];

  read(counts: ReadonlyMap<string, Counts>, at: number): void {
    const totals = new Map<string, InAndOut>();
    for (const [queue, { added, completed, failed, died }] of counts)
      totals.set(queue, { added, finished: completed + failed + died });

    const readings = this.#readings;
    // An old reading goes once a later one can take its place.
    while (at - (readings[0]?.at ?? at) > SPAN && at - (readings[1]?.at ?? at) >= STEP) readings.shift();
    const [first] = readings;
    if (first && at > first.at) this.rates = ratesBetween(first, { at, totals });
    if (at - (readings.at(-1)?.at ?? -Infinity) >= STEP) readings.push({ at, totals });
  }
}

function ratesBetween(from: Reading, to: Reading): QueueRates {
  const seconds = (to.at - from.at) / 1000;
  const rates: QueueRates = [];
  for (const [queue, total] of to.totals) {
    const rate = (of: keyof InAndOut) =>
      Math.max(total[of] - (from.totals.get(queue)?.[of] ?? 0), 0) / seconds;
    const perSecond = { added: rate('added'), finished: rate('finished') };
    if (perSecond.added + perSecond.finished > 0) rates.push([queue, perSecond]);
  }
  return rates;
}
