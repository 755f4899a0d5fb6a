import { inspect } from 'node:util';
import { isError } from './checks.js';
import { decode } from './codec/decode.js';
import { encodeText } from './codec/encode-text.js';
import { redactUrls, storableCopies } from './error-copy.js';

export { isError };

/** The most characters of an error that crosses a thread. Records keep less. */
const MAX_ERROR = 2 ** 20;

const MAX_DESCRIPTION = 16 * 1024;

/** Whatever was thrown, as an error that can be read. */
export function toError(thrown: unknown): Error {
  if (isError(thrown)) return thrown;
  if (typeof thrown === 'string') return new Error(thrown);
  const [copy] = typeof thrown === 'object' ? storableCopies(thrown, MAX_DESCRIPTION) : [thrown];
  const shown =
    copy === undefined ? inspect(thrown, { depth: -1 }) : inspect(copy, { breakLength: Infinity });
  return new Error(`A value that is no Error was thrown: ${shown}`, { cause: thrown });
}

/**
 * An error as text of about `limit` characters at most, without credentials. Of one that is too large, the
 * longest texts and lists are cut first.
 */
export function encodeError(error: Error, limit = MAX_ERROR): string {
  for (const copy of storableCopies(error, limit)) {
    const text = encodeText(copy);
    if (text.length <= limit && isError(copy)) return text;
  }
  const clip = (field: unknown) =>
    typeof field === 'string' ? redactUrls(field).slice(0, limit / 4) : undefined;
  const { name, message, stack, code } = error as NodeJS.ErrnoException;
  const essentials = { name: clip(name), message: clip(message), stack: clip(stack), code: clip(code) };
  return encodeText(Object.assign(new Error(), essentials));
}

export const decodeError = (text: string): Error => toError(decode(text));

/** Errors cross threads and copies of the package, so their code tells them apart, not their class. */
export const codeOf = (error: unknown): unknown => (error as { code?: unknown } | null | undefined)?.code;
