/** The base of every error that threadmill defines. Tell them apart by `code`. */
export abstract class ThreadmillError extends Error {
  abstract readonly code: string;

  override get name(): string {
    return this.constructor.name;
  }

  override set name(name: string) {
    Object.defineProperty(this, 'name', { value: name, writable: true, configurable: true });
  }
}

/** An option, or a job file, is not what it must be. */
export class InvalidOptionError extends ThreadmillError {
  readonly code = 'INVALID_OPTION';
}
