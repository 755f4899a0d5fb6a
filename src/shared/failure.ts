import { inspect, types } from 'node:util';
import { decode } from './codec/decode.js';
import { encodeText } from './codec/encode.js';

export const isError = (value: unknown): value is Error =>
  typeof value === 'object' && (value instanceof Error || types.isNativeError(value));

/** Whatever was thrown, as an error that can be read. */
export function toError(thrown: unknown): Error {
  if (isError(thrown)) return thrown;
  if (typeof thrown === 'string') return new Error(thrown);
  return new Error(`A value that is no Error was thrown: ${inspect(thrown, { breakLength: Infinity })}`, {
    cause: thrown,
  });
}

/** An error as text of about `limit` characters at most. One that is too large keeps only its essentials. */
export function encodeError(error: Error, limit = Infinity): string {
  const text = encodeText(error);
  if (text.length <= limit) return text;
  const clip = (field: unknown) => (typeof field === 'string' ? field.slice(0, limit / 4) : undefined);
  const { name, message, stack, code } = error as NodeJS.ErrnoException;
  const essentials = { name: clip(name), message: clip(message), stack: clip(stack), code: clip(code) };
  return encodeText(Object.assign(new Error(), essentials));
}

export const decodeError = (text: string): Error => toError(decode(text));

/** Errors cross threads and copies of the package, so their code tells them apart, not their class. */
export const codeOf = (error: unknown): unknown => (error as { code?: unknown } | null | undefined)?.code;
