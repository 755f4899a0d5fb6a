/** The limit of the jobs that have one, for each of `LIMIT_KEYS` keys. */
export const RATE = { max: 20, per: 200 };
export const LIMIT_KEYS = 3;

/**
 * A start lies between the request for its claim and its entry in the ledger. A window is exceeded if it holds too many
 * of those spans whole, which no stall can bring about. Returns how many starts there were, and the ids that were too many.
 */
export function auditWindows(entries, claimsOf) {
  const byKey = new Map();
  const starts = entries.filter(({ kind }) => kind === 'limited');
  for (const { id, key, seat, at } of starts) {
    // Once a lease has been lost, a run of the earlier claim may begin after the later one was made.
    const own = claimsOf(id).filter((claim) => claim.seat === seat && claim.answered <= at);
    const claim = own.some(({ lost }) => lost > 0) ? own[0] : own.at(-1);
    if (!byKey.has(key)) byKey.set(key, []);
    if (claim) byKey.get(key).push({ id, from: claim.asked, to: at });
  }
  const overflowing = new Set();
  for (const spans of byKey.values()) {
    spans.sort((a, b) => a.from - b.from);
    for (const [first, { from }] of spans.entries()) {
      let count = 0;
      for (let next = first; spans[next]?.from < from + RATE.per; next++)
        if (spans[next].to < from + RATE.per && ++count > RATE.max) overflowing.add(spans[next].id);
    }
  }
  return { limited: starts.length, overflowing: [...overflowing] };
}
