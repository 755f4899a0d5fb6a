import type { DeadSelection } from '../../main/http/api.js';
import type { DeadGroup } from '../../main/http/wire.js';
import { call } from '../api/request.js';

export interface Groups {
  /** The largest first. */
  groups: DeadGroup[];
  /** Older dead letters are left unread, so the counts are lower bounds. */
  isPartial: boolean;
}

const merged = (newer: DeadGroup, older: DeadGroup): DeadGroup => ({
  ...newer,
  count: newer.count + older.count,
  queues: [...new Set([...newer.queues, ...older.queues])],
  firstAt: Math.min(newer.firstAt, older.firstAt),
  lastAt: Math.max(newer.lastAt, older.lastAt),
});

/** The server groups as many as it can read in a moment. This adds up its answers, to at most `requests`. */
export async function readGroups(
  filter: DeadSelection,
  requests: number,
  signal: AbortSignal,
): Promise<Groups> {
  const byId = new Map<string, DeadGroup>();
  let cursor: string | undefined;
  for (let made = 0; made === 0 || (cursor && made < requests); made++) {
    const page = await call('GET /api/dead-letters/groups', { query: { ...filter, cursor }, signal });
    for (const group of page.groups) {
      const known = byId.get(group.id);
      byId.set(group.id, known ? merged(known, group) : group);
    }
    cursor = page.cursor;
  }
  const groups = [...byId.values()].sort((one, other) => other.count - one.count);
  return { groups, isPartial: Boolean(cursor) };
}
