import { callAs } from './plugin.mjs';

/** Follows the program of one run, and tells the world what it is given. `programs.mjs` has the operations. */
export class Stepper {
  /** `wait` is a timer of the job's thread, and `snapshot` is its own from `async_hooks`. */
  constructor(run, job, { wait, snapshot }) {
    Object.assign(this, { run, job, wait, snapshot });
    this.world = run.member.world;
    this.steps = this.world.ledger.steps;
    this.course = this.steps.courseOf(run);
    /** Its waits that have begun and not ended. */
    run.waits = new Set();
  }

  /** Resolves to how the run is to end, if it is cut short. */
  async follow() {
    const { run, course } = this;
    let caught = [];
    for (const operation of run.request.program) {
      if (operation.cut) {
        if (course.count(operation) === 1) return operation.cut;
        continue;
      }
      try {
        await this.#perform(operation);
        // An error is stored once the job has gone on from it. A loop that is over does nothing.
        if (!operation.loop) for (const [failed, error] of caught.splice(0)) this.#given(failed, error);
      } catch (error) {
        if (!operation.catches || !this.job.isRunning()) throw error;
        caught = [...caught, [operation, { error: error.message }]];
      }
    }
  }

  /** The promise callbacks of an ended thread still run here, as they would not in Node. */
  #emit(event, ...args) {
    if (this.run.thread.alive) this.world.emit(event, this.run, ...args);
  }

  #given(operation, value) {
    this.#emit('given', operation, value);
  }

  async #perform(operation) {
    const value = await this.#begin(operation);
    this.#given(operation, value);
  }

  #begin(operation) {
    if (operation.step) return this.job.step(operation.step, () => this.#call(operation));
    if (operation.loop) return this.#loop(operation);
    if (operation.all) return Promise.all(operation.all.map((each) => this.#perform(each)));
    if (operation.race)
      return Promise.race(operation.race.map((each, index) => this.#perform(each).then(() => index)));
    return this.#wait(operation);
  }

  async #call(operation) {
    const { run, job, course } = this;
    const { takes, ignores, fails = 0, adds, after } = operation;
    const enter = this.snapshot();
    if (!run.thread.alive) await new Promise(() => {});
    const call = this.steps.called(run, operation);
    if (adds && !after) await this.#add(operation);
    if (takes) await this.wait(takes, ignores ? undefined : job.signal);
    if (adds && after) {
      const leave = enter();
      const added = this.#add(operation);
      leave();
      await added;
    }
    if (course.count(operation) <= fails) throw new Error('As planned');
    return `did ${call}`;
  }

  async #add(operation) {
    const { run, job, course } = this;
    const [request] = course.requestsFor(run, operation, [operation.adds]);
    const { name } = request.definition;
    const { id } = await callAs(run.thread, [request], () => job.add(name, request.data, request.options));
    this.#emit('addedInStep', request, id);
    if (request.acceptedAt === Infinity) this.world.ledger.accept(request, id);
  }

  async #wait(operation) {
    const { run, job, course } = this;
    const children = operation.run && course.requestsFor(run, operation, operation.children);
    run.waits.add(operation);
    this.#emit('reached', operation);
    try {
      if (operation.sleep) return await job.sleep(operation.sleep, operation.lasts);
      if (operation.run) return await this.#runChildren(operation, children);
      return await job.waitFor(operation.waitFor, { timeout: operation.timeout });
    } finally {
      run.waits.delete(operation);
    }
  }

  /** Resolves to the tag of each result, or the message of each error. */
  async #runChildren({ run: name, kind, many, settled }, requests) {
    const { run, job } = this;
    const { connection: _, ...options } = kind.options;
    const items = requests.map(({ data }) => data);
    const call = () =>
      many
        ? job.runMany(name, kind.name, items, { ...options, settled })
        : job.run(name, kind.name, items[0], options).then((result) => [result]);
    const results = await (requests.length > 0 ? callAs(run.thread, requests, call) : call());
    return results.map((each) => (settled ? (each.value?.tag ?? each.reason.message) : each.tag));
  }

  async #loop(operation) {
    const { job, course } = this;
    let round = job.resumeFrom ?? 0;
    this.#emit('resumedFrom', round);
    for (; round < operation.loop; round++) {
      if (operation.each) await this.#perform(course.waitOfRound(operation, round));
      if (operation.takes) await this.wait(operation.takes, job.signal);
      await job.checkpoint(round + 1);
      this.#emit('checkpoint', round + 1);
    }
  }
}
