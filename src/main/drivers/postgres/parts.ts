/** About the most characters of text in one statement. Escaped, it must still fit in a string of V8. */
const MAX_PART = 8 * 2 ** 20;

/** Splits a batch, in order, into parts that one statement can carry. There is always at least one. */
export function inParts<T>(batch: readonly T[], sizeOf: (item: T) => number): (readonly T[])[] {
  const parts: (readonly T[])[] = [];
  let from = 0;
  let size = 0;
  batch.forEach((item, index) => {
    size += sizeOf(item);
    if (size <= MAX_PART || index === from) return;
    parts.push(batch.slice(from, index));
    from = index;
    size = sizeOf(item);
  });
  return [...parts, from === 0 ? batch : batch.slice(from)];
}
