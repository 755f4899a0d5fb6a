const KEY = Symbol.for('threadmill.runningClasses');

/** The contexts of the job classes that are running on this thread, whichever copy of the package made them. */
export const RUNNING_CLASSES: Set<{ readonly id: string }> = Reflect.get(globalThis, KEY) ?? new Set();

Reflect.set(globalThis, KEY, RUNNING_CLASSES);

/** For a job that is suspended, whose code never gets to say that it has ended. */
export function forgetRunning(id: string): void {
  for (const job of RUNNING_CLASSES) if (job.id === id) RUNNING_CLASSES.delete(job);
}
