import { Alarm, now } from '../clock.js';
import type { Types } from '../codec/types.js';
import { InvalidDataError } from '../errors.js';
import { snapshotText } from '../snapshot.js';

const MAX_DETAIL_BYTES = 4096;

/** Nobody can see less than this many percent. */
const VISIBLE = 0.1;

/** A new detail goes at once this many times in a row, and then once in so many milliseconds. */
const [BURST, EVERY] = [20, 50];

export function encodeDetail(detail: unknown, job: string, types: Types): string {
  const text = snapshotText(detail, types, 'detail', `Job "${job}" got a detail of its progress`);
  if (text.length * 3 <= MAX_DETAIL_BYTES || Buffer.byteLength(text) <= MAX_DETAIL_BYTES) return text;
  throw new InvalidDataError(
    `Job "${job}" got a detail of its progress of ${Buffer.byteLength(text)} bytes, and the most is ${MAX_DETAIL_BYTES}. ` +
      'Use job.log or job.checkpoint for more.',
  );
}

/** A tight loop may report millions of times. This passes on few of them, and always the last. */
export class ProgressReports {
  #percent = -1;
  #detail = '';
  #sentPercent = -1;
  #isHeld = false;
  /** A reading of `now`: when the details sent so far would have been, one in `EVERY`. */
  #paidAt = 0;
  readonly #alarm = new Alarm(() => this.flush());

  constructor(private readonly send: (percent: number, detail: string) => void) {}

  report(percent: number, detail: string): void {
    const isNewDetail = detail !== this.#detail;
    if (percent === this.#percent && !isNewDetail) return;
    this.#percent = percent;
    this.#detail = detail;
    const hasMoved =
      Math.abs(percent - this.#sentPercent) >= VISIBLE || (percent === 100 && this.#sentPercent < 100);
    const goesNow = hasMoved || (isNewDetail && this.#affordsDetail());
    if (!goesNow && !this.#isHeld) this.#alarm.ringBy(now() + EVERY);
    this.#isHeld = true;
    if (goesNow) this.flush();
  }

  /** Sends the report that is held back, if there is one. */
  flush(): void {
    if (!this.#isHeld) return;
    this.#isHeld = false;
    this.#alarm.clear();
    this.#sentPercent = this.#percent;
    this.send(this.#percent, this.#detail);
  }

  #affordsDetail(): boolean {
    const time = now();
    if (this.#paidAt - time >= BURST * EVERY) return false;
    this.#paidAt = Math.max(this.#paidAt, time) + EVERY;
    return true;
  }
}
