import { constants, type FileHandle, open } from 'node:fs/promises';
import { dirname } from 'node:path';

const { O_CREAT, O_DSYNC, O_RDWR } = constants;

/** Opens a file for `writeDurably`, creating it if need be. */
export async function openDurable(path: string): Promise<FileHandle> {
  // With O_DSYNC a write and its flush are one trip to the thread pool, not two.
  const file = await open(path, O_CREAT | O_RDWR | O_DSYNC);
  try {
    await syncFolder(dirname(path));
    return file;
  } catch (error) {
    await file.close();
    throw error;
  }
}

export async function writeDurably(file: FileHandle, bytes: Buffer, position: number): Promise<void> {
  for (let done = 0; done < bytes.length; ) {
    done += (await file.write(bytes, done, bytes.length - done, position + done)).bytesWritten;
  }
  if (process.platform === 'win32') await file.datasync();
}

/** A new file survives a power cut only once its folder is flushed too. Windows has no such call. */
export async function syncFolder(path: string): Promise<void> {
  if (process.platform === 'win32') return;
  const folder = await open(path, 'r');
  await folder.sync().finally(() => folder.close());
}
