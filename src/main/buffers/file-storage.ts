import { digest } from '../../shared/digest.js';
import type { BufferOptions } from '../../shared/item-buffer.js';
import type { Storage } from './backlog.js';

const MB = 2 ** 20;

/** A name is its own folder if every file system can hold it and tell it from others. Else a hash does that. */
export function folderNameOf(name: string): string {
  if (/^[a-z0-9][a-z0-9_-]{0,63}$/.test(name)) return name;
  const legible = name.replace(/[^\w-]/g, '_').slice(0, 40);
  return `${legible}~${digest(name, 'hex').slice(0, 16)}`;
}

export function fileStorage(folder: string, { memory = MB, segmentSize = 5 * MB }: BufferOptions): Storage {
  return {
    open: async () =>
      (await import('./file/file-backlog.js')).FileBacklog.open({ folder, memory, segmentSize }),
    // Records are read back whole: into a window of half the memory, and from there into items.
    commitBytes: Math.min(memory / 2, segmentSize),
    pollEvery: Infinity,
  };
}
