import { existsSync } from 'node:fs';
import { hasChanged, readSource, readSourceAsync, type Source } from './source.js';
import { forgetTsconfigs } from './tsconfig.js';

/**
 * The modules of the jobs that this thread knows. Each is read once, on the main thread, and its threads are
 * given that very text: Node.js keeps a module for the life of the process, so no other would match it.
 */
export const SOURCES = new Map<string, Source>();

/** A file and all of the project's files that it imports, however indirectly. Those that are new are read. */
export function sourcesOf(file: string, jobFile = file): Source[] {
  const sources: Source[] = [];
  const files = new Set([file]);
  for (const each of files) {
    if (each !== file && !SOURCES.has(each) && !existsSync(each)) continue;
    const source = SOURCES.get(each) ?? readSource(each, jobFile);
    SOURCES.set(each, source);
    sources.push(source);
    for (const dependency of source.dependencies) files.add(dependency);
  }
  return sources;
}

/** Reads what `sourcesOf` would, with many files compiling at once and the thread free meanwhile. */
export async function readAhead(file: string, jobFile = file): Promise<void> {
  const seen = new Set<string>();
  async function visit(each: string): Promise<void> {
    if (seen.has(each) || SOURCES.has(each) || !existsSync(each)) return;
    seen.add(each);
    const source = await readSourceAsync(each, jobFile);
    keepSources([source]);
    await Promise.all(source.dependencies.map(visit));
  }
  await visit(file);
}

/** Takes what another thread has read. */
export function keepSources(sources: readonly Source[]): void {
  for (const source of sources) if (!SOURCES.has(source.file)) SOURCES.set(source.file, source);
}

/** For a file that is about to be evaluated again, or just was: it and its edited imports are read anew. */
export function forgetEdits(file: string, isStillLoaded = (_file: string) => false): void {
  if (!SOURCES.has(file)) return;
  forgetTsconfigs();
  for (const source of sourcesOf(file)) {
    if (source.file === file || (hasChanged(source) && !isStillLoaded(source.file)))
      SOURCES.delete(source.file);
  }
}
