/** Of one job. Sleeps, waits and calls of `run` and `runMany` count as steps. */
export const MAX_STEPS = 10_000;
export const MAX_CHILDREN = 100_000;
export const MAX_UNREAD_EVENTS = 1000;

/** In bytes: all that a job has stored in steps and its checkpoint, and the value of one event. */
export const MAX_STORED_BYTES = 64 * 2 ** 20;
export const MAX_EVENT_BYTES = 256 * 1024;
