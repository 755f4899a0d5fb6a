import { formatDuration } from '../../shared/duration.js';
import { InvalidDataError } from '../../shared/errors.js';
import { LONGEST_VALIDATION } from '../../shared/schema.js';
import { Countdown } from '../runtime/countdown.js';
import type { Plan } from './plan.js';

const ignore = () => {};

/**
 * Keeps ordered and debounced calls from overtaking one whose schema is asynchronous. A key comes from the schema's
 * output, so until then the call may have any key, and all such calls of its connection or transaction wait.
 */
export class Sequence {
  /** By connection or transaction: resolves when its last call has gone on. */
  readonly #last = new WeakMap<object, Promise<void>>();

  /** Gives `rows` back once earlier calls have gone on. The caller must submit them as soon as it has them. */
  inTurn<Rows>(plan: Plan, rows: Rows | Promise<Rows>): Rows | Promise<Rows> {
    const { flow, call, connection } = plan;
    if (!flow || !(flow.ordered || call.debounce)) return rows;
    const owner = call.tx ?? connection;
    const before = this.#last.get(owner);
    if (!before && !(rows instanceof Promise)) return rows;
    const valid = rows instanceof Promise ? inTime(rows, plan.name) : rows;
    const turn = Promise.allSettled([before, valid]).then(() => valid);
    const gone: Promise<void> = turn.then(ignore, ignore).then(() => {
      if (this.#last.get(owner) === gone) this.#last.delete(owner);
    });
    this.#last.set(owner, gone);
    return turn;
  }
}

function inTime<Rows>(rows: Promise<Rows>, name: string): Promise<Rows> {
  return new Promise((resolve, reject) => {
    const countdown = new Countdown(() => {
      const within = `within ${formatDuration(LONGEST_VALIDATION)}, and ordered and debounced jobs wait for it`;
      reject(new InvalidDataError(`Job "${name}" was not added: its schema did not answer ${within}.`));
    });
    countdown.start(LONGEST_VALIDATION);
    void rows.then(resolve, reject).then(() => countdown.clear());
  });
}
