import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';

const matchesIn = (file, pattern) =>
  Array.from(
    readFileSync(new URL(`../../dist/${file}`, import.meta.url), 'utf8').matchAll(pattern),
    ([, name]) => name,
  );

/** A file of `dist`, and those that it imports statically. */
function filesOf(file) {
  const files = new Set([file]);
  for (const each of files)
    for (const next of matchesIn(each, /(?:from|^import) "\.\/(.+)";$/gm)) files.add(next);
  return [...files].sort();
}

/** The source files that are bundled into those. */
const sourcesOf = (file) => filesOf(file).flatMap((each) => matchesIn(each, /^\/\/ src\/(\S+)$/gm));

test('importing the package loads no codec, no context of a job and no loader', () => {
  const sources = sourcesOf('index.js');
  expect(sources).toContain('shared/definition.ts');
  expect(sources.filter((source) => /codec\/|loading\/|job\/context|lane\/slots/.test(source))).toEqual([]);
});

test('a mill and a lane each load three files', () => {
  expect(filesOf('mill.js')).toEqual(['core.js', 'mill.js', 'shared.js']);
  expect(filesOf('lane-thread.js')).toEqual(['core.js', 'lane-thread.js', 'shared.js']);
});

test('opening a mill loads no forecast, no reading of history and no filters', () => {
  const sources = sourcesOf('mill.js');
  expect(sources).toContain('main/records/listing.ts');
  const later =
    /forecast\/|history\/(archive|queries|reading)|metrics|records\/(bulk|pages|search|error-kind)/;
  expect(sources.filter((source) => later.test(source))).toEqual([]);
});
