/** Items with consecutive numbers. */
export interface Stretch {
  readonly first: number;
  readonly items: readonly string[];
}

/** Not `flatMap`, which is many times slower on long lists. */
export function itemsOf(stretches: readonly Stretch[]): string[] {
  const all: string[] = [];
  for (const { items } of stretches) for (const item of items) all.push(item);
  return all;
}

interface Piece extends Stretch {
  /** What its items take in memory, until the last of them has been taken. */
  readonly bytes: number;
  taken: number;
}

/** The items of a file buffer that are in memory and that nobody holds, oldest first. */
export class ReadAhead {
  readonly #pieces: Piece[] = [];
  length = 0;
  bytes = 0;

  /** Puts items in their place: at the back if they are new, and further on if they return. */
  add({ first, items }: Stretch, bytes: number): void {
    const at = this.#pieces.findLastIndex((piece) => piece.first + piece.taken < first) + 1;
    this.#pieces.splice(at, 0, { first, items, bytes, taken: 0 });
    this.length += items.length;
    this.bytes += bytes;
  }

  take(count: number): Stretch[] {
    const stretches: Stretch[] = [];
    let emptied = 0;
    for (const piece of this.#pieces) {
      if (count === 0) break;
      const items = piece.items.slice(piece.taken, piece.taken + count);
      stretches.push({ first: piece.first + piece.taken, items });
      piece.taken += items.length;
      this.length -= items.length;
      count -= items.length;
      if (piece.taken < piece.items.length) break;
      this.bytes -= piece.bytes;
      emptied++;
    }
    this.#pieces.splice(0, emptied);
    return stretches;
  }
}
