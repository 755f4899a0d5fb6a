import { createHash } from 'node:crypto';
import { commands } from './lua/commands.js';
import { lines } from './lua/lines.js';
import { moves } from './lua/moves.js';
import { ranges } from './lua/ranges.js';

/** A Lua script that takes `request` as JSON, and any long texts as the arguments after it. */
export interface Script {
  readonly source: string;
  readonly sha: string;
}

/** When Redis is out of memory, what `grows` is refused whole, and the rest goes on so that it can drain. */
const FLAGS = { reads: 'flags=no-writes', grows: '', changes: 'flags=allow-oom' };

export function bareScript(source: string): Script {
  return { source, sha: createHash('sha1').update(source).digest('hex') };
}

/** Gives a body the functions in `lua/`, and sends what it left buffered. */
export function script(effect: keyof typeof FLAGS, body: string): Script {
  return bareScript(`${`#!lua ${FLAGS[effect]}`.trim()}
${commands}${ranges}${lines}${moves}
local function main()
${body}
end

local reply = main()
updateHeads()
saveTallies()
flushAll()
return reply`);
}
