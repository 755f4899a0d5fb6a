import { createHash } from 'node:crypto';
import { KEYS, storedName } from './layout.js';
import { commands } from './lua/commands.js';
import { heap } from './lua/heap.js';
import { journals } from './lua/journals.js';
import { lines } from './lua/lines.js';
import { moves } from './lua/moves.js';
import { order } from './lua/order.js';
import { ranges } from './lua/ranges.js';
import { receipts } from './lua/receipts.js';
import { records } from './lua/records.js';
import { stamps } from './lua/stamps.js';
import { turns } from './lua/turns.js';
import { CHECK_FORMAT } from './migration.js';

/** A Lua script that takes `request` as JSON, then any long texts, and last the stamps that its caller has seen. */
export interface Script {
  readonly source: string;
  readonly sha: string;
  /** The stored names of those that it uses, in the order in which it takes them. */
  readonly keys: readonly string[];
  /** Running it twice does no harm, even without a receipt. */
  readonly repeatable: boolean;
}

export type Answer<Reply> = [reply: Reply, latestStamp: string | null, missingStamp: string | null];

/** When Redis is out of memory, what `grows` is refused whole, and the rest goes on so that it can drain. */
const FLAGS = { reads: 'flags=no-writes', grows: '', changes: 'flags=allow-oom' };

const wordsOf = (code: string): Set<string> => new Set(code.replace(/^ *--.*/gm, '').match(/\w+/g));

/** What the files in `lua/` define, last first. Each function is a part of its own, with its name. */
const LIBRARY = [commands, stamps, heap, ranges, records, lines, moves, order, turns, journals, receipts]
  .join('')
  .split(/^(local function .*?^end\n)/ms)
  .map((code) => ({ code, name: /^local function (\w+)/.exec(code)?.[1], words: wordsOf(code) }))
  .reverse();

/** Lua makes every function anew on each run, so a script gets only those that it uses. */
function withLibrary(main: string): string {
  const used = wordsOf(main);
  let whole = main;
  for (const { code, name, words } of LIBRARY) {
    if (name && !used.has(name)) continue;
    for (const word of words) used.add(word);
    whole = code + whole;
  }
  return whole;
}

/**
 * Gives a body the functions in `lua/`, and sends what it left buffered. The Lua function `expand` makes the
 * reply from an answer that is kept short for its receipt.
 */
export function script(effect: keyof typeof FLAGS, body: string, expand = ''): Script {
  const main = `
local function main()
${body}
end

local missing = firstMissing(ARGV[#ARGV])
local reply = ${expand}(once(main))
updateHeads()
saveTallies()
flushAll()
if wrote then leaveStamp() end
return { reply or false, latestStamp, missing }`;
  const code = CHECK_FORMAT + withLibrary(main);
  const words = wordsOf(code);
  const keys = KEYS.filter((key) => words.has(key));
  const source = `${`#!lua ${FLAGS[effect]}`.trim()}\nlocal ${keys.join(', ')} = unpack(KEYS)\n${code}`;
  return {
    source,
    keys: keys.map(storedName),
    sha: createHash('sha1').update(source).digest('hex'),
    repeatable: effect === 'reads',
  };
}

/** JSON has no `Infinity`, so a request leaves such a bound out. */
export const finite = (bound: number): number | undefined => (bound === Infinity ? undefined : bound);

export const repeatable = (script: Script): Script => ({ ...script, repeatable: true });
