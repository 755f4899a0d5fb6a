// Tells a process of the halts of shared accounts as early as it can know of them, since it may hold their permits.
import { type Trial, withFailure } from './breaker.js';
import type { Cell } from './cell.js';
import { type Account, covers, idOf, wholeOf } from './charge.js';
import type { Holding } from './holding.js';
import type { LimitListener } from './limit-store.js';

const NONE: readonly string[] = [];

/** Halts an account whose breaker is about to open. Many jobs could fail in the time that the store takes to say so. */
export function foreseeHalt(
  holding: Holding,
  account: Account,
  failed: Trial['failed'],
  listener: LimitListener,
): void {
  const before = holding.failed;
  holding.failed = failed === undefined ? NONE : withFailure(before, failed);
  if (holding.failed !== before && holding.failed.length === account.limit.allowance.breaker?.failures)
    listener.halted((each) => covers(account, each));
}

/** Halts the accounts that the store has just shown to be halted. Both maps are by the account's id. */
export function noteHalts(
  holdings: ReadonlyMap<string, Holding>,
  cells: ReadonlyMap<string, Cell>,
  time: number,
  listener: LimitListener,
): void {
  const halts = new Set<string>();
  for (const [id, { ledger }] of cells) {
    const holding = holdings.get(id);
    if (!holding) continue;
    const whole = cells.get(idOf(wholeOf(holding.account.limit)));
    const halted = ledger.isHalted(time) || whole?.ledger.pausedByHand === true;
    if (halted && !holding.halted && !holding.isEmpty) halts.add(id);
    holding.halted = halted;
    if (holding.changes.length === 0) holding.failed = ledger.breaker?.failed ?? NONE;
  }
  if (halts.size > 0) listener.halted((account) => halts.has(idOf(account)));
}
