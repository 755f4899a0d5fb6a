import { detached } from '../../shared/async-context.js';
import { setImmediate } from '../../shared/clock.js';
import { takeBatch } from './batches.js';

const MAX_BATCH = 1000;

/** While the store works on one call, this process prepares the next and acts on the last. */
const MAX_UNDER_WAY = 2;

interface Asked<Request, Answer> {
  readonly request: Request;
  resolve(answer: Answer): void;
  reject(error: unknown): void;
}

/** Lets the requests of one turn of the event loop, and those made while the store is busy, share a call to it. */
export class SharedCalls<Request, Answer> {
  readonly #waiting: Asked<Request, Answer>[] = [];
  #underWay = 0;
  #isScheduled = false;

  /** `scale` makes the function that weighs the requests of one call, in bytes. */
  constructor(
    private readonly call: (requests: Request[]) => Promise<readonly Answer[]>,
    private readonly scale: () => (request: Request) => number = () => () => 0,
    private readonly mostUnderWay = MAX_UNDER_WAY,
  ) {}

  ask(request: Request): Promise<Answer> {
    this.#schedule();
    return new Promise((resolve, reject) => void this.#waiting.push({ request, resolve, reject }));
  }

  #schedule(): void {
    if (this.#isScheduled) return;
    this.#isScheduled = true;
    detached(() => setImmediate(() => this.#flush()));
  }

  #flush(): void {
    this.#isScheduled = false;
    while (this.#waiting.length > 0 && this.#underWay < this.mostUnderWay) {
      const weigh = this.scale();
      void this.#send(takeBatch(this.#waiting, MAX_BATCH, ({ request }) => weigh(request)));
    }
  }

  async #send(batch: Asked<Request, Answer>[]): Promise<void> {
    this.#underWay++;
    try {
      const answers = await this.call(batch.map(({ request }) => request));
      for (const [index, { resolve }] of batch.entries()) resolve(answers[index] as Answer);
    } catch (error) {
      for (const { reject } of batch) reject(error);
    }
    this.#underWay--;
    if (this.#waiting.length > 0) this.#schedule();
  }
}
