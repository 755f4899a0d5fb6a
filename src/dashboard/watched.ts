import { useLayoutEffect, useState } from 'preact/hooks';

/** A value that lives outside any component. */
export class Watched<Value> {
  #value: Value;
  readonly #listeners = new Set<(value: Value) => void>();

  constructor(value: Value) {
    this.#value = value;
  }

  get value(): Value {
    return this.#value;
  }

  set value(value: Value) {
    if (value === this.#value) return;
    this.#value = value;
    for (const listener of this.#listeners) listener(value);
  }

  /** Returns a function that stops watching. */
  watch(listener: (value: Value) => void): () => void {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  }
}

/** Renders the component again whenever the value changes. */
export function useWatched<Value>(watched: Watched<Value>): Value {
  const [, setSeen] = useState(watched.value);
  useLayoutEffect(() => {
    setSeen(watched.value);
    return watched.watch(setSeen);
  }, [watched]);
  return watched.value;
}
