const KEY = Symbol.for('threadmill.openMills');

/** The mills that are open on this thread, whichever copy of the package opened them. */
export const OPEN_MILLS: Set<object> = Reflect.get(globalThis, KEY) ?? new Set();

Reflect.set(globalThis, KEY, OPEN_MILLS);

/** In a lane's thread this global holds a function, which `createMill` calls instead of starting threads. */
export const NESTED_MILL = Symbol.for('threadmill.nestedMill');
