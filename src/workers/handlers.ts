import { InvalidOptionError } from '../shared/errors.js';
import { runnerFor } from '../shared/job/batch-runner.js';
import type { Link } from '../shared/job/link.js';
import { Runner } from '../shared/job/runner.js';
import { importJobs } from '../shared/job-file.js';
import type { HandlerSource } from '../shared/lane/protocol.js';
import { loadInLane } from '../shared/loading/loader.js';
import type { LanePlugins } from './lane-plugins.js';

/** The jobs that this thread has been told of, each loaded and set up when it is first needed. */
export class Handlers {
  readonly #sources: HandlerSource[] = [];
  readonly #runners: Runner[] = [];

  constructor(readonly plugins: LanePlugins) {}

  add(source: HandlerSource): void {
    this.#sources[source.index] = source;
  }

  knows(index: number): boolean {
    return this.#sources[index] !== undefined;
  }

  nameOf(index: number): string {
    return this.#source(index).name;
  }

  readyFor(index: number, link: Link): Runner | undefined {
    const runner = this.#runners[index];
    return runner?.isReadyFor(link) ? runner : undefined;
  }

  async load({ index, name, file, sources, plugins }: HandlerSource): Promise<Runner> {
    if (plugins) await this.plugins.load(plugins);
    const definitions = await importJobs(file, () => loadInLane(file, sources));
    const definition = definitions.find((each) => each.name === name);
    if (!definition) {
      throw new InvalidOptionError(
        `Job "${name}" cannot run in a thread, because ${file} does not export it. Export it, or give it runIn: 'main'.`,
      );
    }
    this.plugins.lookForProvider();
    this.#runners[index] = runnerFor(definition);
    return this.#runners[index];
  }

  async prepareFor(index: number, link: Link): Promise<Runner> {
    const runner = this.#runners[index] ?? (await this.load(this.#source(index)));
    await runner.prepareFor(link);
    this.plugins.lookForProvider();
    return runner;
  }

  async teardown(): Promise<Error[]> {
    const errors = await Runner.teardown(Object.values(this.#runners));
    return errors.concat(await this.plugins.current.teardown());
  }

  #source(index: number): HandlerSource {
    const source = this.#sources[index];
    if (!source) throw new Error(`The lane was handed a job before its handler, number ${index}.`);
    return source;
  }
}
