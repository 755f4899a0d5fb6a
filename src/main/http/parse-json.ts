import { InvalidDataError } from '../../shared/errors.js';

const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

const isRounded = (token: string): boolean => /^-?\d+$/.test(token) && !Number.isSafeInteger(Number(token));

/** `JSON.parse`, but for a whole number that it would round in silence: such a number is most often an id. */
export function parseExactly(json: string): unknown {
  const value: unknown = JSON.parse(json);
  const rounded = /\d{16}/.test(json) && json.match(STRING_OR_NUMBER)?.find(isRounded);
  if (!rounded) return value;
  throw new InvalidDataError(`The number ${rounded.slice(0, 40)} would lose digits. Put it in quotes.`);
}
