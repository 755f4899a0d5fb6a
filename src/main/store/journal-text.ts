// An entry or event is stored as a line of JSON, and then its value:
//
//     {"type":"step","kind":"step","name":"split","state":"completed","startedAt":1,"finishedAt":2}\n["a","b"]
//
// An entry that is too long is cut into pieces, each stored behind a line break. The number of pieces follows them.
import { type Entry, keyOfEntry, type SentEvent } from '../../shared/steps/entries.js';
import type { JournalEntry, JournalPage } from '../drivers/journal.js';

/** In characters, of which each takes up to three bytes. */
const PART = 256 * 1024;

function cut(text: string): string[] {
  const pieces: string[] = [];
  for (let from = 0, to = 0; from < text.length; from = to) {
    // A pair of surrogates stays together.
    to = from + PART + ((text.codePointAt(from + PART - 1) ?? 0) > 0xffff ? 1 : 0);
    pieces.push(text.slice(from, to));
  }
  return pieces;
}

/** The texts to store under numbers that follow each other. */
export function textsOf(entry: Entry): string[] {
  const text = `${JSON.stringify({ ...entry, value: undefined })}\n${entry.value}`;
  if (text.length <= PART) return [text];
  const pieces = cut(text);
  return [...pieces.map((piece) => `\n${piece}`), String(pieces.length)];
}

export const textOfEvent = ({ value, ...head }: Omit<SentEvent, 'number'>): string =>
  `${JSON.stringify(head)}\n${value}`;

function parse<Parsed>(text: string): Parsed {
  const end = text.indexOf('\n');
  return { ...JSON.parse(text.slice(0, end)), value: text.slice(end + 1) };
}

/** An entry, and the numbers under which it is stored. */
export interface Filed {
  readonly entry: Entry;
  readonly numbers: readonly number[];
}

/** Turns the pages of one job's journal back into entries and events, and remembers how far it has come. */
export class JournalReader {
  ended = 0;
  /** The numbers of pieces that no entry owns, since their writer was cut short. */
  readonly strays: number[] = [];
  #pieces: JournalEntry[] = [];

  /** `Number.MAX_SAFE_INTEGER` leaves entries or events out. */
  constructor(
    readonly id: string,
    public afterEntry = 0,
    public afterEvent = 0,
  ) {}

  take(page: JournalPage): { entries: Filed[]; events: SentEvent[] } {
    this.ended = page.ended;
    this.afterEntry = page.entries.at(-1)?.number ?? this.afterEntry;
    this.afterEvent = page.events.at(-1)?.number ?? this.afterEvent;
    return {
      entries: page.entries.flatMap((stored) => this.#file(stored)),
      events: page.events.map(({ number, text }) => ({ ...parse<SentEvent>(text), number })),
    };
  }

  #file(stored: JournalEntry): Filed[] {
    const { number, text } = stored;
    if (text.startsWith('\n')) {
      this.#pieces.push(stored);
      return [];
    }
    const count = text.startsWith('{') ? 0 : Number(text);
    const pieces = this.#pieces.splice(0);
    const own = pieces.filter((piece) => piece.number >= number - count);
    // It was dropped as it was being read, or the late repeat of a write has brought back a part of it.
    const isWhole = own.length === count;
    for (const piece of pieces) if (!isWhole || !own.includes(piece)) this.strays.push(piece.number);
    if (!isWhole) {
      this.strays.push(number);
      return [];
    }
    const whole = count > 0 ? own.map((piece) => piece.text.slice(1)).join('') : text;
    return [{ entry: parse<Entry>(whole), numbers: [...own.map((piece) => piece.number), number] }];
  }
}

/** The entries that count, by key, in the order of their storing. An origin replaces all that came before it. */
export function currentOf(all: readonly Filed[]): Map<string, Filed> {
  const current = new Map<string, Filed>();
  for (const filed of all) {
    const key = keyOfEntry(filed.entry);
    if (filed.entry.type === 'origin') current.clear();
    current.delete(key);
    current.set(key, filed);
  }
  return current;
}
