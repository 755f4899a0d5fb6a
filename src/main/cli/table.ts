import { inert } from './inert.js';
import { paint, type Style } from './output.js';

export interface Column<Row> {
  title: string;
  text(row: Row): string;
  style?(row: Row): Style | undefined;
  /** Figures stand to the right. */
  figures?: boolean;
  /** It may be cut short to fit a terminal. An id may not, since people copy it. */
  elastic?: boolean;
}

const GAP = '  ';
const NARROWEST = 10;

const WIDE = /[\p{Emoji_Presentation}\p{sc=Han}\u3000-\u30ff\uac00-\ud7a3\uff01-\uff60]/gu;
const UNSEEN = /[\p{Mn}\p{Me}\p{Cf}]/gu;

function widthOf(text: string): number {
  if (/^[ -~]*$/.test(text)) return text.length;
  return [...text.replace(UNSEEN, '').replace(WIDE, '..')].length;
}

function clip(text: string, width: number): string {
  if (widthOf(text) <= width) return text;
  const kept = [...text].slice(0, width - 1);
  while (widthOf(kept.join('')) >= width) kept.pop();
  return `${kept.join('')}…`;
}

/** Takes from the widest elastic column until the table fits, or all of them are narrow. */
function squeeze(widths: number[], elastic: boolean[], room: number): number[] {
  const total = (cap: number) => capped(cap).reduce((sum, width) => sum + width + GAP.length, -GAP.length);
  const capped = (cap: number) => widths.map((width, at) => (elastic[at] ? Math.min(width, cap) : width));
  let cap = Math.max(...widths);
  while (cap > NARROWEST && total(cap) > room) cap--;
  return capped(cap);
}

/** The lines of a table, its heading first. Whatever a cell holds, it is one line of plain text. */
export function table<Row>(columns: readonly Column<Row>[], rows: readonly Row[]): string[] {
  const texts = [
    columns.map(({ title }) => title.toUpperCase()),
    ...rows.map((row) => columns.map(({ text }) => inert(text(row)))),
  ];
  const widths = squeeze(
    columns.map((_, at) => texts.reduce((most, line) => Math.max(most, widthOf(line[at] ?? '')), 0)),
    columns.map(({ elastic }) => elastic === true),
    process.stdout.columns || Infinity,
  );
  return texts.map((line, index) => {
    const row = rows[index - 1];
    const cells = columns.map(({ style, figures }, at) => {
      const width = widths[at] ?? 0;
      const text = clip(line[at] ?? '', width);
      const painted = text && paint(row === undefined ? 'dim' : style?.(row), text);
      const padding = ' '.repeat(width - widthOf(text));
      return figures ? padding + painted : painted + padding;
    });
    return cells.join(GAP).trimEnd();
  });
}
