// Reads journals. Their texts are listed and measured in the index, so only those of the page are loaded.

import type { JournalEntry, JournalPage, JournalQuery } from '../journal.js';
import type { JournalHead } from './document.js';
import { eventId, journalOf, newestEvents, type Owner, ownersOf } from './journal.js';
import type { TextDocument } from './side-documents.js';
import { type Store, slices } from './store.js';

const FIRST_LISTED = 128;
const LOADED = 5000;
const TRIES = 4;

type Row = Pick<TextDocument, '_id' | 'number' | 'size'>;
type ListedRow = Row & Pick<TextDocument, 'revision' | 'writer'>;

interface Reading {
  /** Where its query stands in the call. */
  readonly at: number;
  readonly query: JournalQuery;
  readonly journal: string;
  readonly head: JournalHead;
}

interface Selection extends Reading {
  readonly entries: Row[];
  readonly events: Row[];
  readonly more: boolean;
}

export async function readPages(store: Store, queries: readonly JournalQuery[], bytes: number) {
  const pages = queries.map((): JournalPage | undefined => undefined);
  let left = queries.map((query, at) => ({ query, at }));
  let owners = await ownersFor(store, left);
  for (let tries = 1; left.length > 0; tries++) {
    const readings = left.flatMap(({ query, at }) => {
      const owner = owners.get(query.id);
      return owner?.journal ? { query, at, journal: journalOf(owner), head: owner.journal } : [];
    });
    const selections = await select(store, readings, bytes);
    const texts = await load(store, selections);
    const withText = (rows: readonly Row[]): JournalEntry[] =>
      rows.flatMap(({ _id, number }) => {
        const text = texts.get(_id);
        return text === undefined ? [] : { number, text };
      });

    // The reads are no snapshot. A page that lost texts meanwhile would show half of the write that dropped them.
    owners = await ownersFor(store, selections.filter(hasNews));
    left = [];
    for (const each of selections) {
      const [entries, events] = [withText(each.entries), withText(each.events)];
      const isTorn = hasNews(each) && hasLostTexts(each, owners.get(each.query.id));
      // A job that drops entries without a pause must not hold up the reader, who finds the rest on the next page.
      if (isTorn && (tries < TRIES || entries.length === 0)) left.push(each);
      else pages[each.at] = { entries, events, more: each.more || isTorn, ended: each.head.ended ?? 0 };
    }
  }
  return pages;
}

const ownersFor = (store: Store, all: readonly { query: JournalQuery }[]) =>
  ownersOf(
    store,
    all.map(({ query }) => query.id),
  );

const hasEntries = ({ query, head }: Reading): boolean => (head.written?.last ?? 0) > query.afterEntry;

const hasNews = (reading: Reading): boolean =>
  hasEntries(reading) || (reading.head.events ?? 0) > reading.query.afterEvent;

function hasLostTexts(reading: Reading, owner: Owner | undefined): boolean {
  if (!owner || journalOf(owner) !== reading.journal) return true;
  const { revision = 0 } = reading.head.written ?? {};
  return hasEntries(reading) && (owner.journal?.written?.droppedIn ?? 0) > revision;
}

/** Lists more and more of each journal, until its page is full or nothing is left. */
async function select(store: Store, readings: readonly Reading[], bytes: number): Promise<Selection[]> {
  const selections: Selection[] = [];
  for (let left = readings, limit = FIRST_LISTED; left.length > 0; limit *= 8) {
    const pipelines = left.flatMap((reading) => listingsOf(reading, limit));
    const listed = await store.each<ListedRow>(
      pipelines.filter((pipeline) => pipeline !== undefined),
      store.texts,
    );
    const lists = pipelines.map((pipeline) => (pipeline && listed.shift()) ?? []);
    left = left.filter((reading, at) => {
      const selection = fill(reading, lists[2 * at] ?? [], lists[2 * at + 1] ?? [], limit, bytes);
      if (selection) selections.push(selection);
      return !selection;
    });
  }
  return selections;
}

/** The pipelines for its entries and for its events, each only if the head says that there are any. */
function listingsOf(reading: Reading, $limit: number) {
  const { query, journal, head } = reading;
  const listing = (kind: TextDocument['kind'], $gt: number, $lte: number) =>
    $lte > $gt
      ? [
          { $match: { journal, kind, number: { $gt, $lte } } },
          { $sort: { number: 1, revision: 1 } },
          { $limit },
          { $project: { number: 1, revision: 1, writer: 1, size: 1 } },
        ]
      : undefined;
  return [
    listing('entry', query.afterEntry, head.written?.last ?? 0),
    listing('event', query.afterEvent, (head.events ?? 0) - (head.newest?.length ?? 0)),
  ];
}

/** `undefined` if the page has room for more than was listed. */
function fill(reading: Reading, entryRows: ListedRow[], eventRows: Row[], limit: number, bytes: number) {
  const { query, journal, head } = reading;
  let [size, more] = [0, false];
  const isFull = () => size >= bytes && size > 0;
  const take = (rows: readonly Row[]) =>
    rows.filter((row) => {
      more ||= isFull();
      if (!more) size += row.size;
      return !more;
    });
  const entries = take(committed(entryRows, head));
  if (entryRows.length === limit && !more) return undefined;
  const events = take(eventRows);
  if (eventRows.length === limit && !more) return undefined;
  const newest = newestEvents(head)
    .filter(({ number }) => number > query.afterEvent)
    .map((event) => ({ ...event, _id: eventId(journal, event.key) }));
  return { ...reading, entries, events: events.concat(take(newest)), more };
}

/** The entries as of this head. A write that was repeated may have stored one twice. */
function committed(rows: readonly ListedRow[], { written }: JournalHead): Row[] {
  if (!written) return [];
  const dropped = new Set(written.drop);
  return rows
    .filter(({ writer, revision }) => revision <= written.revision && (!writer || writer === written.writer))
    .filter(({ number, revision }) => revision === written.revision || !dropped.has(number))
    .filter(({ number }, at, all) => all[at - 1]?.number !== number);
}

/** The texts by id. */
async function load(store: Store, selections: readonly Selection[]): Promise<Map<string, string>> {
  const texts = new Map<string, string>();
  const ids = selections.flatMap(({ entries, events }) => [...entries, ...events]).map((row) => row._id);
  for (const some of slices(ids, LOADED)) {
    const options = { projection: { text: 1 }, hint: '_id_', batchSize: some.length + 1 };
    for (const { _id, text } of await store.texts.find({ _id: { $in: some } }, options).toArray())
      texts.set(_id, text);
  }
  return texts;
}
