import type { StoreFlags } from '../flags.js';
import { inert } from '../inert.js';
import { parseArgument, parseInput } from '../json-input.js';
import { report } from '../output.js';
import { withStore } from '../store.js';

export async function send(
  id: string,
  name: string,
  text: string | undefined,
  flags: StoreFlags,
): Promise<void> {
  const value =
    text === '-' ? await parseInput(process.stdin) : text === undefined ? text : parseArgument(text);
  await withStore(flags, (mill) => mill.send(id, name, value));
  await report(flags, { id, name, sent: true }, inert(`Sent event "${name}" to job "${id}".`));
}
