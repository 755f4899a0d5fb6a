import { decode } from '../../shared/codec/decode.js';
import { AddUncertainError, StoreError } from '../../shared/errors.js';
import { toError } from '../../shared/failure.js';
import type { JobHandle } from '../mill/callers.js';
import type { Core } from '../mill/core.js';
import type { Entry, Terms } from './entry.js';
import { nextTick, ticksDue } from './timing.js';

/** The most ticks that `missed: 'all'` makes up for: the latest ones. */
const MAX_MISSED = 1000;

/** A tick that is this late was missed, though the process was up: the machine slept, or the store was down. */
const TOO_LATE = 60_000;

/** How long a process that started after a tick leaves it to those that were up. */
const RIVALS_TURN = 1000;

/** Adds a run. Under `overlap: 'skip'` its key makes it a duplicate of a run that is unfinished. */
export function addRun(core: Core, terms: Terms, scheduledFor: number, id?: string): Promise<JobHandle> {
  const key = terms.overlap === 'skip' ? `threadmill:schedule:${terms.id}` : undefined;
  return core.admission.add(
    terms.job,
    decode(terms.data),
    { id, key, ...terms.options },
    { scheduledFor },
    true,
  );
}

/**
 * Adds the runs that are due, and returns the entry as it is after them. The runs come first and their ids
 * name their ticks, so a rival, or the successor of a process that died in between, adds only duplicates.
 */
export async function tick(core: Core, entry: Entry, now: number, uptime: number): Promise<Entry> {
  const { terms, nextAt, behind } = entry;
  if (entry.paused || nextAt > now) return entry;
  const all = terms.missed === 'all';
  const due = all && behind ? [nextAt] : ticksDue(terms, nextAt, now, all ? MAX_MISSED : 1);
  const ticks = terms.overlap === 'skip' ? due.slice(0, 1) : due;
  const last = ticks.at(-1) ?? nextAt;
  const following = nextTick(terms, last);
  if (terms.missed === 'none' && now - last > Math.min(uptime, TOO_LATE)) {
    return now - last < RIVALS_TURN ? entry : { ...entry, since: now, nextAt: following };
  }
  const outcome = (await Promise.all(ticks.map((time) => addTick(core, terms, time)))).at(-1);
  const more = all && following <= now;
  if (outcome === 'overlaps' && all && (behind || more)) return { ...entry, nextAt: last, behind: true };
  const lastAt = outcome === 'added' ? last : entry.lastAt;
  return { terms, paused: false, since: now, nextAt: following, lastAt, behind: more };
}

async function addTick(core: Core, terms: Terms, time: number): Promise<'added' | 'overlaps' | 'refused'> {
  const id = `${terms.id}:${time}`;
  try {
    return (await addRun(core, terms, time, id)).id === id ? 'added' : 'overlaps';
  } catch (thrown) {
    // A store may come back, and the tick waits for it. A full queue or refused data costs this tick alone.
    if (thrown instanceof StoreError || thrown instanceof AddUncertainError) throw thrown;
    const error = toError(thrown);
    error.message = `Schedule "${terms.id}" lost its tick of ${new Date(time).toISOString()}. ${error.message}`;
    core.events.report(error);
    return 'refused';
  }
}
