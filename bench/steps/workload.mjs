/** The code of every job. `step(name, fn)` is the contender's. The sum shows that each step gave its result back. */
export async function walk(steps, step) {
  let sum = 0;
  for (let index = 0; index < steps; index++)
    sum += (await step(`step ${index}`, async () => ({ index }))).index;
  return sum;
}

export const sumOf = (steps) => (steps * (steps - 1)) / 2;

/** Makes `count` calls, `atOnce` at a time, and resolves to their results. */
export async function callers(count, atOnce, call) {
  const results = [];
  let left = count;
  const caller = async () => {
    while (left-- > 0) results.push(await call());
  };
  await Promise.all(Array.from({ length: atOnce }, caller));
  return results;
}
