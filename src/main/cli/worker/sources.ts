import { readdir } from 'node:fs/promises';
import { join } from 'node:path';
import { versionOf } from '../../rules/file-watch.js';

const SCRIPT = /\.(?:[cm]?[jt]s|[jt]sx)$/i;

async function scriptsIn(folder: string): Promise<string[]> {
  const entries = await readdir(folder, { withFileTypes: true }).catch(() => []);
  const found = entries
    .filter(({ name }) => !name.startsWith('.') && name !== 'node_modules')
    .map((entry) => {
      const path = join(folder, entry.name);
      return entry.isDirectory() ? scriptsIn(path) : SCRIPT.test(path) ? [path] : [];
    });
  return (await Promise.all(found)).flat();
}

/** The files that a worker's code comes from. They are polled, which also sees renames and mounted folders. */
export class Sources {
  readonly #versions = new Map<string, string>();
  readonly #folders = new Set<string>();

  async addFile(path: string): Promise<void> {
    const version = await versionOf(path);
    if (!this.#versions.has(path)) this.#versions.set(path, version);
  }

  /** A script that appears in it later is a change too. */
  async addFolder(folder: string): Promise<void> {
    if (this.#folders.has(folder)) return;
    await Promise.all((await scriptsIn(folder)).map((path) => this.addFile(path)));
    this.#folders.add(folder);
  }

  /** The files that differ from when they were last looked at. */
  async changed(): Promise<string[]> {
    const present = await Promise.all([...this.#folders].map(scriptsIn));
    const looks = [...new Set([...this.#versions.keys(), ...present.flat()])].map(async (path) => {
      const [before, now] = [this.#versions.get(path), await versionOf(path)];
      this.#versions.set(path, now);
      return before === now ? [] : [path];
    });
    return (await Promise.all(looks)).flat();
  }
}
