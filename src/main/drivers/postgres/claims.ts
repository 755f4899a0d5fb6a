import { queueMicrotask } from '../../../shared/clock.js';
import type { Claim } from '../driver.js';
import type { StoredJob } from '../stored-job.js';
import type { Database, Row } from './database.js';
import { asInteger, asRoom, toJob } from './rows.js';
import type { Upkeep } from './upkeep.js';

/** For a claim of up to this many jobs, the round trip and the commit cost more than the jobs do. */
const SMALL = 64;

/** The most claims in one call. More than that are better spread over the server's processes. */
const MOST_SHARING = 16;

interface Waiting {
  readonly request: Claim;
  resolve(rows: Row[]): void;
  reject(error: unknown): void;
}

/** The arguments of the function `claim`, in its order. */
const argumentsOf = ({ queue, names, count, bytes = Infinity, caps, after, except, lease }: Claim) => ({
  queue,
  names,
  caps: names.map((name) => asInteger(caps.get(name) ?? count)),
  wanted: asInteger(count),
  lease,
  room: asRoom(bytes),
  ranks: after?.size ? [...after.keys()].map((priority) => -priority) : null,
  lasts: after?.size ? [...after.values()] : null,
  excepted: except,
});

const byQueue = ({ request: a }: Waiting, { request: b }: Waiting): number =>
  a.queue < b.queue ? -1 : Number(a.queue > b.queue);

/** Claims jobs. Small claims that are made together, as for many queues in turn, share a call. */
export class PostgresClaims {
  readonly #waiting: Waiting[] = [];

  constructor(
    private readonly database: Database,
    private readonly upkeep: Upkeep,
  ) {}

  async claim(request: Claim): Promise<StoredJob[]> {
    this.database.calls.lease = request.lease;
    const rows = await (request.count > SMALL ? this.#alone(request) : this.#shared(request));
    const leaseId = Number(rows.shift()?.[0]);
    const jobs = rows.map((row) => toJob(row, request.queue));
    this.upkeep.claimed(leaseId, jobs);
    // The order of tenants is the server's, which beyond ASCII is not that of JavaScript.
    if (jobs.some((job) => job.tenant)) return jobs;
    return jobs.sort((a, b) => b.priority - a.priority || a.position - b.position);
  }

  #alone(request: Claim): Promise<Row[]> {
    return this.database.call('claim', ...Object.values(argumentsOf(request)));
  }

  #shared(request: Claim): Promise<Row[]> {
    return new Promise((resolve, reject) => {
      if (this.#waiting.push({ request, resolve, reject }) === 1) queueMicrotask(() => this.#flush());
    });
  }

  #flush(): void {
    // One order for everyone rules out a deadlock over the queues' locks.
    const waiting = this.#waiting.splice(0).sort(byQueue);
    while (waiting.length > 0) {
      const part = waiting.splice(0, MOST_SHARING);
      this.#together(part.map(({ request }) => request)).then(
        (answers) => part.forEach(({ resolve }, index) => void resolve(answers[index] as Row[])),
        (error) => part.forEach(({ reject }) => void reject(error)),
      );
    }
  }

  async #together(requests: Claim[]): Promise<Row[][]> {
    if (requests.length === 1) return [await this.#alone(requests[0] as Claim)];
    const answers: Row[][] = [];
    for (const row of await this.database.call('claim_each', JSON.stringify(requests.map(argumentsOf)))) {
      if (row[0] === null) answers.push([]);
      else answers.at(-1)?.push(row);
    }
    return answers;
  }
}
