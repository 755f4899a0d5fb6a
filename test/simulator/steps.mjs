/** What one job has done with one request's data, over all its runs. */
class Course {
  /** By operation: the value that it first gave. */
  given = new Map();
  /** By operation: when a run first came to its wait. */
  reachedAt = new Map();
  /** The steps whose result is known to be stored. */
  stored = new Set();
  /** The highest checkpoint that is known to be stored. */
  checkpoint = 0;
  #made = new Map();

  constructor(ledger) {
    this.ledger = ledger;
  }

  /** Makes a value at the first call for this operation and purpose, and gives the same at each later one. */
  once(operation, purpose, make) {
    const made = this.#made.get(operation) ?? this.#made.set(operation, new Map()).get(operation);
    return made.get(purpose) ?? made.set(purpose, make()).get(purpose);
  }

  /** How often this has been called for the operation. */
  count(operation) {
    return ++this.once(operation, 'count', () => ({ calls: 0 })).calls;
  }

  /** The requests for the jobs that an operation adds. Every run hands in the same. */
  requestsFor({ member, job, request: { options } }, operation, items) {
    return this.once(operation, 'requests', () =>
      items.map((wanted) => {
        const own = {
          ...wanted,
          options: { ...wanted.options, connection: options.connection },
          byJob: true,
        };
        const request = this.ledger.request(member, own);
        if (operation.run) job.children = [...(job.children ?? []), request];
        return Object.assign(request, { addedBy: job });
      }),
    );
  }

  /** The requests of a call of `run` or `runMany` that a run has come to. */
  childrenOf(operation) {
    return this.once(operation, 'requests');
  }

  waitOfRound(loop, round) {
    return this.once(loop, round, () => ({ ...loop.each, round }));
  }
}

/** The ledger's part for jobs with steps. */
export class Steps {
  /** Each call of a step's function. Its result is `did` and its place here. */
  calls = [];
  /** Each call of `mill.send`. One has `takenBy` once a wait has given its event. */
  sends = [];
  #courses = new Map();

  constructor(ledger) {
    this.ledger = ledger;
  }

  courseOf({ job, request }) {
    const key = `${job.name} ${request.tag}`;
    return this.#courses.get(key) ?? this.#courses.set(key, new Course(this.ledger)).get(key);
  }

  called(run, operation) {
    this.ledger.world.emit('stepCalled', run, operation);
    return this.calls.push({ run, operation }) - 1;
  }

  /** The events that were acknowledged, and that no wait has given. */
  unread(job, name) {
    return this.sends.filter((call) => call.job === job && call.name === name && call.ok && !call.takenBy);
  }
}

export const nameOf = ({ step, sleep, waitFor, run, loop, race, round }) =>
  `${step ?? sleep ?? waitFor ?? run ?? (loop ? 'the loop' : race ? 'a race' : 'all')}${round === undefined ? '' : ` of round ${round}`}`;
