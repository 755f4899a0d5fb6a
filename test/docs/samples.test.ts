// Each page is a folder of modules. A sample that opens with a comment such as `// jobs/digest.ts` is that
// file, which the page's other samples can import. What a sample takes for granted is under fixtures/.
import { spawnSync } from 'node:child_process';
import { cpSync, mkdirSync, mkdtempSync, readdirSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { FENCE, pages, read, root } from './pages.js';

const WRONG_PAGE =
  "# Wrong\n\n```ts\nawait mill.add('a', 1, { dealy: 5 });\nawait mill.run(report, 7);\n```\n";

const compilerOptions = {
  strict: true,
  noEmit: true,
  skipLibCheck: true,
  target: 'es2023',
  lib: ['es2024', 'esnext.disposable'],
  module: 'preserve', // as Next.js has it, whose imports have no endings
  moduleDetection: 'force',
  types: ['node'],
};

const project = mkdtempSync(join(tmpdir(), 'threadmill-samples-'));
/** The page of each file that was made from a sample. */
const pageOf = new Map<string, string>();
let faults: string[];

function write(path: string, text: string) {
  mkdirSync(dirname(join(project, path)), { recursive: true });
  writeFileSync(join(project, path), text, { flag: 'wx' });
}

function tsc(cwd: string, ...flags: string[]) {
  const program = join(root, 'node_modules/typescript/bin/tsc');
  const { stdout, stderr } = spawnSync(process.execPath, [program, '--pretty', 'false', ...flags], { cwd });
  return `${stdout}${stderr}`;
}

/** Installs the package's declarations as a user has them, beside the libraries that samples import. */
function install() {
  write('node_modules/threadmill/package.json', read('package.json'));
  for (const name of readdirSync(join(root, 'node_modules')).filter((name) => name !== 'threadmill')) {
    symlinkSync(join(root, 'node_modules', name), join(project, 'node_modules', name));
  }
  expect(tsc(root, '--noCheck', '--outDir', join(project, 'node_modules/threadmill/dist/types'))).toBe('');
}

function writeSamples(page: string, text: string) {
  for (const { 2: language, 3: code, index } of text.matchAll(FENCE)) {
    if (language !== 'ts') continue;
    const line = text.slice(0, index).split('\n').length;
    const file = `${page.replace(/^docs\/|\.md$/g, '')}/${/^\/\/ ([\w./-]+\.ts)\b/.exec(code)?.[1] ?? `${line}.ts`}`;
    // The padding makes the compiler's line numbers those of the page.
    write(file, '\n'.repeat(line) + code);
    pageOf.set(file, page);
  }
}

beforeAll(() => {
  cpSync(join(root, 'test/docs/fixtures'), project, { recursive: true });
  write('package.json', '{ "type": "module" }');
  write('tsconfig.json', JSON.stringify({ compilerOptions }));
  install();
  for (const page of pages) writeSamples(page, read(page));
  writeSamples('wrong.md', WRONG_PAGE);
  faults = tsc(project)
    .split(/\n(?! )/)
    .filter(Boolean)
    .map((fault) => fault.replace(/^[^(]+/, (file) => pageOf.get(file) ?? file));
}, 180_000);

afterAll(() => rmSync(project, { recursive: true }));

test("every TypeScript sample in the manual passes strict checks against the package's declarations", () => {
  expect(faults.filter((fault) => !fault.startsWith('wrong.md')).join('\n')).toBe('');
});

test('a wrong option or wrong data is reported, with its page and line', () => {
  expect(faults.filter((fault) => fault.startsWith('wrong.md'))).toEqual([
    expect.stringMatching(/^wrong\.md\(4,.*'dealy'/s),
    expect.stringMatching(/^wrong\.md\(5,.*'number'/s),
  ]);
});
