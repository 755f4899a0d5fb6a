import { expect } from 'vitest';

export const range = (length) => Array.from({ length }, (_, index) => index);

/** Resolves to a job's record once it is suspended at the wait of this name. */
export async function suspendedAt(mill, id, name) {
  const waits = async () => (await mill.get(id))?.waitingFor?.map((wait) => wait.name);
  await expect.poll(waits, { interval: 10 }).toContain(name);
  return mill.get(id);
}

export const reaches = (mill, id, state) =>
  expect.poll(async () => (await mill.get(id))?.state, { interval: 10 }).toBe(state);

/** A function that notes each call in `calls`, and returns `value`. */
export const noted = (calls, name, value = name) => {
  return () => {
    calls.push(name);
    return value;
  };
};

export const failing = (message) => () => Promise.reject(new Error(message));
