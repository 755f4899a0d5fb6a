import { fstatSync } from 'node:fs';
import { InvalidOptionError } from '../../../shared/errors.js';
import { describeWaits } from '../../monitoring/suspension.js';
import type { StoreFlags } from '../flags.js';
import { inert } from '../inert.js';
import { parseArgument, parseInput } from '../json-input.js';
import { remark, report } from '../output.js';
import { withStore } from '../store.js';

function hasInput(): boolean {
  const input = fstatSync(0);
  return input.isFIFO() || input.isFile();
}

export async function send(
  id: string,
  name: string,
  text: string | undefined,
  flags: StoreFlags,
): Promise<void> {
  if (text === undefined && /^(-$|[{[])/.test(name))
    throw new InvalidOptionError(`The event's name is missing: threadmill send <id> <name> ${inert(name)}`);
  const value =
    text === '-' ? await parseInput(process.stdin) : text === undefined ? text : parseArgument(text);
  const waits = await withStore(flags, async (mill) => {
    const job = await mill.get(id);
    await mill.send(id, name, value);
    return job?.waitingFor?.filter(({ kind }) => kind === 'event') ?? [];
  });
  await report(flags, { id, name, sent: true }, inert(`Sent event "${name}" to job "${id}".`));
  // It is not read unasked, since in a shell's loop it holds the ids that are still to come.
  if (text === undefined && hasInput()) remark('It has no value. To read one from standard input, add "-".');
  if (waits.length > 0 && !waits.some((wait) => wait.name === name))
    remark(inert(`The job waits for ${describeWaits(waits)}. This one is kept until it is waited for.`));
}
