import { UnsupportedError } from '../../shared/errors.js';

/** Waits for the import of an optional package, and says how to install it if it is missing. */
export async function loadPeer<T>(name: string, importing: Promise<T>): Promise<T> {
  try {
    return await importing;
  } catch (cause) {
    const build =
      name === 'better-sqlite3' ? ', and allow its install script (with pnpm: pnpm approve-builds)' : '';
    throw new UnsupportedError(
      `This connection needs the package "${name}", which could not be loaded. Run: npm install ${name}${build}`,
      { cause },
    );
  }
}
