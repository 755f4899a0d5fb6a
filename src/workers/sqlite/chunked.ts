/** The numbers of rows for which a statement is prepared. */
const SIZES = [32, 8, 2, 1];

/** A statement over many rows. SQLite then opens each index once for all of them, which halves their cost. */
export class Chunked {
  readonly #statements: { size: number; sql: string }[];

  /** `statement` gets a `VALUES` clause, in which `column1` counts from 1 and `width` parameters follow. */
  constructor(
    private readonly width: number,
    statement: (rows: string) => string,
  ) {
    const row = (_: unknown, index: number): string => `(${index + 1}${', ?'.repeat(width)})`;
    this.#statements = SIZES.map((size) => ({
      size,
      sql: statement(`VALUES ${Array.from({ length: size }, row).join(', ')}`),
    }));
  }

  /** Cuts the values of all rows into chunks of at most `most` rows, each with its statement. */
  *split<T>(all: readonly T[], most = Infinity): Generator<{ size: number; sql: string; values: T[] }> {
    let start = 0;
    for (const { size, sql } of this.#statements) {
      const length = size * this.width;
      for (; size <= most && start + length <= all.length; start += length) {
        yield { size, sql, values: all.slice(start, start + length) };
      }
    }
  }
}
