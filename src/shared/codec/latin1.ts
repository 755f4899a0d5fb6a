// Strings whose characters are bytes. Up to some length, a loop is quicker than a call into Node.js.

const [SHORT_TO_READ, SHORT_TO_WRITE] = [20, 32];

/** By length. */
const CODES = Array.from({ length: SHORT_TO_READ + 1 }, (_, length) => Array.from({ length }, () => 0));

export function readLatin1(bytes: Buffer, at: number, length: number): string {
  if (length > SHORT_TO_READ) return bytes.toString('latin1', at, at + length);
  const codes = CODES[length] as number[];
  for (let index = 0; index < length; index++) codes[index] = bytes[at + index] as number;
  return String.fromCharCode.apply(null, codes);
}

/** V8 answers at once for a string that it holds in single bytes. */
export const isLatin1 = (text: string): boolean => !/[^\0-\xff]/.test(text);

/** Returns false if the text has a character that takes two bytes. What was written is then of no use. */
export function writeLatin1(bytes: Buffer, at: number, text: string): boolean {
  const { length } = text;
  if (length > SHORT_TO_WRITE) return isLatin1(text) && bytes.write(text, at, 'latin1') === length;
  let all = 0;
  for (let index = 0; index < length; index++) {
    const code = text.charCodeAt(index);
    bytes[at + index] = code;
    all |= code;
  }
  return all <= 0xff;
}
