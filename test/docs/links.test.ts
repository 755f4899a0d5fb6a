import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { FENCE, pages, read, root } from './pages.js';

/** The anchors that GitHub gives a page's headings. */
const anchorsOf = (page: string) =>
  [
    ...read(page)
      .replace(FENCE, '')
      .matchAll(/^#+ (.+)$/gm),
  ].map(([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\p{L}\d _-]/gu, '')
      .replaceAll(' ', '-'),
  );

function brokenLinks(page: string, text: string) {
  const prose = text.replace(FENCE, '').replace(/`[^`\n]*`/g, '');
  const links = [...prose.matchAll(/\]\((?!\w+:)([^)\s]+)/g)].map(([, link]) => link);
  return links.filter((link) => {
    const [path, anchor] = link.split('#');
    const target = path ? join(dirname(page), path) : page;
    return !existsSync(join(root, target)) || (anchor && !anchorsOf(target).includes(anchor));
  });
}

test.each(pages)('every relative link in %s leads to a file and a heading', (page) => {
  expect(brokenLinks(page, read(page))).toEqual([]);
});

test('a missing file or heading is noticed', () => {
  const text = '[a](jobs.md#stopping) [b](jobs.md#nowhere) [c](nothing.md) [d](#nowhere)';
  expect(brokenLinks('docs/jobs.md', text)).toEqual(['jobs.md#nowhere', 'nothing.md', '#nowhere']);
});
