import { InvalidOptionError } from '../errors.js';
import type { CheckpointEntry, StepKind } from './entries.js';

/** The names that one run has used. Only the waits for an event may share one, and those are told apart by counting. */
export class Names {
  readonly #kinds = new Map<string, StepKind>();
  /** By event name: how many waits have begun, and how many have ended. */
  readonly #begun = new Map<string, number>();
  readonly #ended = new Map<string, number>();

  constructor(private readonly job: string) {}

  /** Returns how often the name has been used before. */
  use(kind: StepKind, name: string): number {
    const earlier = this.#kinds.get(name);
    if (earlier && (earlier !== 'event' || kind !== 'event')) {
      throw new InvalidOptionError(
        `Job "${this.job}" used the step name "${name}" twice in one run. Steps are known by name, so give each its ` +
          `own: in a loop, add the item's id to it, or use job.checkpoint.`,
      );
    }
    this.#kinds.set(name, kind);
    if (kind !== 'event') return 0;
    const nth = this.#begun.get(name) ?? 0;
    this.#begun.set(name, nth + 1);
    return nth;
  }

  waitEnded(name: string, nth: number): void {
    this.#ended.set(name, Math.max(this.#ended.get(name) ?? 0, nth + 1));
  }

  /** What a checkpoint must keep, for `skipTo`. */
  get endedWaits(): CheckpointEntry['waits'] {
    return [...this.#ended];
  }

  /** A loop that goes on from a checkpoint skips its earlier rounds, so its next wait is not its first. */
  skipTo({ waits }: CheckpointEntry): void {
    for (const [name, count] of waits) {
      this.#begun.set(name, Math.max(this.#begun.get(name) ?? 0, count));
      this.waitEnded(name, count - 1);
    }
  }
}
