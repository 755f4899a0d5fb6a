import { InvalidDataError } from '../../shared/errors.js';
import { codeOf, toError } from '../../shared/failure.js';
import { parseExactly } from '../http/parse-json.js';

/** The most characters in a line. No store takes a larger job. */
const LONGEST_LINE = 2 ** 26;

export function parseJson(text: string): unknown {
  try {
    return parseExactly(text);
  } catch (cause) {
    if (!(cause instanceof SyntaxError)) throw cause;
    throw new InvalidDataError(`Not valid JSON: ${cause.message}.`, { cause });
  }
}

/** JSON that was typed as an argument, where the shell is the usual cause of a fault. */
export function parseArgument(text: string): unknown {
  try {
    return parseJson(text);
  } catch (error) {
    const { message, cause } = toError(error);
    throw cause
      ? new InvalidDataError(`${message} Quote it for the shell, as in '{"to":"Ada"}' or '"text"'.`)
      : error;
  }
}

/** One value, on as many lines as it likes. */
export async function parseInput(input: AsyncIterable<Uint8Array>): Promise<unknown> {
  let text = '';
  for await (const lines of linesOf(input)) {
    for (const line of lines) text += `${line.text}\n`;
    if (text.length > LONGEST_LINE) throw new InvalidDataError('The input is longer than 64 MB.');
  }
  if (!text) throw new InvalidDataError('Standard input held no JSON.');
  return parseJson(text);
}

export interface Line {
  /** From 1, as an editor counts. */
  readonly number: number;
  readonly text: string;
}

/** The lines that are not blank, as many at a time as have arrived. `readline` would also split at U+2028. */
export async function* linesOf(input: AsyncIterable<Uint8Array>): AsyncGenerator<Line[]> {
  const decoder = new TextDecoder('utf-8', { fatal: true });
  let count = 0;
  let rest = '';
  let afterReturn = false;
  const numbered = (texts: string[]) =>
    texts.map((text) => ({ number: ++count, text: text.trim() })).filter(({ text }) => text !== '');
  try {
    for await (const chunk of input) {
      const text = decoder.decode(chunk, { stream: true });
      // A CRLF may fall on both sides of the end of a chunk.
      const texts = (afterReturn ? text.replace(/^\n/, '') : text).split(/\r\n|[\r\n]/);
      afterReturn = text.endsWith('\r');
      texts[0] = rest + texts[0];
      if (texts[0].length > LONGEST_LINE)
        throw new InvalidDataError(`Line ${count + 1} is longer than 64 MB.`);
      rest = texts.pop() ?? '';
      yield numbered(texts);
    }
    yield numbered([rest + decoder.decode()]);
  } catch (error) {
    if (codeOf(error) !== 'ERR_ENCODING_INVALID_ENCODED_DATA') throw error;
    throw new InvalidDataError(
      `The input is not UTF-8, from line ${count + 1} or soon after. Save it as UTF-8.`,
    );
  }
}
