import { ThreadmillError } from '../../shared/errors.js';

/** Another mill has this file buffer open. */
export class BufferLockedError extends ThreadmillError {
  readonly code = 'BUFFER_LOCKED';
}

/** A file buffer's files are not as they were written. The next call goes on with what is intact. */
export class BufferDamagedError extends ThreadmillError {
  readonly code = 'BUFFER_DAMAGED';
}
