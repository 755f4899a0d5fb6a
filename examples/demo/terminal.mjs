import { styleText } from 'node:util';

const { stdout } = process;
const BAR_WIDTH = 24;

export const paint = (style, text) => (stdout.hasColors?.() ? styleText(style, text) : text);

export const heading = (text) => console.log(`\n${paint('bold', text)}`);

/** A line with a bar that fills in place. A pipe gets only the finished line. */
export function progressBar(label, total) {
  let done = 0;
  function draw(note) {
    const filled = Math.round((BAR_WIDTH * done) / total);
    const bar = paint('cyan', '█'.repeat(filled)) + paint('dim', '░'.repeat(BAR_WIDTH - filled));
    if (stdout.isTTY) stdout.cursorTo(0);
    stdout.write(`  ${label.padEnd(11)}${bar}  ${note}`);
    if (stdout.isTTY) stdout.clearLine(1);
  }
  if (stdout.isTTY) draw(`0/${total}`);
  return {
    advance() {
      done++;
      if (stdout.isTTY) draw(`${done}/${total}`);
    },
    finish: (note) => draw(`${note}\n`),
  };
}
