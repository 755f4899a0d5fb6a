/**
 * Draws the programs of jobs with steps. A program is a list of operations, each with one of these:
 *
 * - `step`: its name. It `takes` milliseconds, in which it `ignores` its signal, `fails` in its first calls, and `adds` a job before or `after` its work.
 * - `sleep`: its name. It `lasts` milliseconds.
 * - `waitFor`: the name of an event, with a `timeout` or none. The event is `sent` `early`, `racing`, `late` or `never`.
 * - `run`: the name of a call that runs `children`: with `runMany` if `many` is set, and then perhaps `settled`.
 * - `loop`: so many rounds, each with a checkpoint. A round `takes` milliseconds, and first has the wait `each`.
 * - `all`, `race`: a list of operations that run at once.
 * - `cut`: once for each job, the run ends here as `ends` in `jobs.mjs` says.
 *
 * With `catches`, the job goes on after an error of that operation.
 */
export class Programs {
  #names = 0;
  /** So that no seed takes long. */
  #left = 40;

  constructor(requests) {
    Object.assign(this, { requests, random: requests.random, setup: requests.setup });
  }

  /** Whether such a job can have steps. */
  fits({ name, options }) {
    const { definitions, connections } = this.setup;
    const isInline = connections[options.connection ?? 'default'] === 'sync';
    return this.#left > 0 && !isInline && !definitions.find((each) => each.name === name).batch;
  }

  /** `depth` counts the job's ancestors. */
  draw(parent, depth) {
    const { random } = this;
    this.#left--;
    const kinds = { step: 5, sleep: 2, waitFor: 3, run: depth < 2 ? 3 - depth : 0 };
    const weights = { ...kinds, loop: 2, all: 2, race: 1.5, cut: 1.5 };
    const single = (kind, isRaced) => this[kind]({ parent, depth, isRaced });
    return Array.from({ length: random.int(1, depth > 0 ? 2 : 5) }, () => {
      const kind = random.weighted(weights);
      if (kind === 'loop') weights.loop = 0;
      if (kind === 'all' || kind === 'race') {
        const parts = Array.from({ length: random.int(2, 3) }, () => random.weighted(kinds));
        return { [kind]: parts.map((part) => single(part, kind === 'race')), catches: kind === 'race' };
      }
      const operation = single(kind);
      // Waits that follow each other may share a name.
      if (kind === 'waitFor' && random.chance(0.6)) operation.waitFor = 'shared';
      return (operation.fails || operation.run) && random.chance(0.5)
        ? { ...operation, catches: true }
        : operation;
    });
  }

  step({ depth }) {
    const { random, requests } = this;
    return {
      step: `step ${++this.#names}`,
      takes: random.pick([0, 0, 1, 10, 40, 40, 300, 1500]),
      ...(random.chance(0.2) && { fails: random.int(1, 2) }),
      // After a crash, only its record may show that the job was added.
      ...(depth === 0 &&
        !this.setup.keep &&
        random.chance(0.25) && { adds: requests.one(requests.kind(), 2), after: random.chance(0.5) }),
    };
  }

  sleep() {
    return { sleep: `sleep ${++this.#names}`, lasts: this.random.pick([0, 1, 10, 40, 300, 1500]) };
  }

  waitFor({ parent }) {
    const { random } = this;
    // Which events a job took before it got new data cannot be told from outside, so it must not depend on one.
    const timeout = random.pick([0, 10, 300, 1500, ...(parent.options.key ? [] : Array(4).fill(undefined))]);
    const sent = random.pick([
      'early',
      'racing',
      'racing',
      'late',
      ...(timeout === undefined ? [] : ['never']),
    ]);
    return { waitFor: `event ${++this.#names}`, timeout, sent };
  }

  run({ parent, depth, isRaced }) {
    const { random, requests } = this;
    const kind = requests.kind();
    kind.options.connection = parent.options.connection;
    // A child behind a job that waits for it would never run.
    if (kind.options.ordered) kind.options.ordered += ` at depth ${depth + 1}`;
    const many = isRaced || random.chance(0.6);
    const children = Array.from({ length: many ? random.pick([0, 1, 2, 2, 3, 4]) : 1 }, () =>
      requests.one(kind, depth + 1),
    );
    const settled = isRaced || (many && random.chance(0.3));
    return { run: `children ${++this.#names}`, kind, children, many, settled };
  }

  loop(place) {
    const { random } = this;
    return {
      loop: random.int(1, 4),
      takes: random.pick([0, 0, 10, 100]),
      ...(random.chance(0.5) && { each: this.waitFor(place) }),
    };
  }

  cut() {
    return { cut: this.requests.failure() };
  }
}
