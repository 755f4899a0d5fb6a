import type { History, LogLine } from '../../store/history.js';

/** Tells which lines of a job's log are new. */
export class LogCursor {
  #last: LogLine | undefined;
  /** How many lines came before that one. */
  #number = 0;

  take({ logs, droppedLogs = 0 }: History): LogLine[] {
    const lines = this.#after(logs, this.#number - droppedLogs);
    if (lines.length === 0) return lines;
    this.#last = lines.at(-1);
    this.#number = droppedLogs + logs.length - 1;
    return lines;
  }

  /** Counting is not enough: a batch drops its later lines, and a worker that loses its lease has not stored its last. */
  #after(logs: readonly LogLine[], expectedAt: number): LogLine[] {
    const last = this.#last;
    if (!last) return logs.slice();
    const isLast = (line: LogLine | undefined) => line?.time === last.time && line.values === last.values;
    const at = isLast(logs[expectedAt]) ? expectedAt : logs.findLastIndex(isLast);
    if (at >= 0) return logs.slice(at + 1);
    return expectedAt < 0 ? logs.slice() : logs.filter(({ time }) => time > last.time);
  }
}
