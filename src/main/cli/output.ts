import { styleText } from 'node:util';
import { codeOf, toError } from '../../shared/failure.js';
import { inertLines, jsonLine } from './inert.js';

export type Style = 'bold' | 'dim' | 'red' | 'green' | 'yellow' | 'cyan';

/** Colours text where the stream is a terminal that wants colour. */
export const paint = (
  style: Style | undefined,
  text: string,
  stream: NodeJS.WriteStream = process.stdout,
): string =>
  style && stream.isTTY && stream.hasColors() ? styleText(style, text, { validateStream: false }) : text;

/** Writes lines to standard output, and resolves when its reader has taken them. */
export function print(lines: string | readonly string[]): Promise<void> {
  const text = [lines]
    .flat()
    .map((line) => `${line}\n`)
    .join('');
  return new Promise((resolve, reject) => {
    process.stdout.write(text, (error) => (error ? reject(error) : resolve()));
  });
}

/** Prints what a command did: a value for scripts, or a sentence for people. */
export const report = (flags: { json?: boolean }, value: unknown, sentence: string): Promise<void> =>
  print(flags.json ? jsonLine(value) : inertLines(sentence));

/** A remark for people. It goes to standard error, so that what is piped holds results alone. */
export function remark(text: string): void {
  process.stderr.write(`${paint('dim', inertLines(text), process.stderr)}\n`);
}

/** Says what went wrong, and makes the command exit with 1. */
export function fail(problem: unknown): void {
  // The reader has all it wants, as with `threadmill jobs | head`.
  if (codeOf(problem) === 'EPIPE') return;
  process.stderr.write(`${paint('red', 'error:', process.stderr)} ${inertLines(toError(problem).message)}\n`);
  process.exitCode = 1;
}
