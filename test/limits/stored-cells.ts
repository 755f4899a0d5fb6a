import { sqlite } from 'threadmill/sqlite';

/** Puts cells, given as JSON by key, into a SQLite store. Resolves to its URL. */
export async function withCells(url, cells) {
  const driver = sqlite(url.replace('sqlite:', ''));
  await driver.open();
  await driver.cells.swap(Object.entries(cells).map(([key, cell]) => ({ key, value: JSON.stringify(cell) })));
  await driver.close();
  return url;
}
