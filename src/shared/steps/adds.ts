import { digest } from '../digest.js';
import type { Link } from '../job/link.js';
import type { Captured } from '../plugins/plugins.js';
import { snapshotText } from '../snapshot.js';
import { addKey } from './entries.js';
import type { Journal } from './journal.js';
import type { Scope } from './scope.js';

/** The arguments of the mill's calls `add` and `addMany`. */
export type AddArguments = [name: string, data: unknown, options: unknown, captured: Captured | undefined];

/**
 * A call is known by what it adds, and not by its place in the step: a step that finds other items the second time,
 * or the same in another order, must lose none.
 */
function identify(link: Link, scope: Scope, method: string, [name, data]: AddArguments): string {
  const text = snapshotText(data, link.plugins.types, 'data', `Job "${name}" got data`);
  const call = digest(JSON.stringify([scope.name, method, name]) + text);
  scope.adds ??= new Map();
  const nth = scope.adds.get(call) ?? 0;
  scope.adds.set(call, nth + 1);
  return `${call}${nth}`;
}

/** Makes the adds of steps happen once, however often a step is begun. */
export class Adds {
  /** By step, the keys of the entries that it needs until it is stored. */
  readonly #keys = new Map<string, string[]>();

  constructor(
    private readonly link: Link,
    private readonly journal: Journal,
  ) {
    for (const entry of journal.entries) if (entry.type === 'add') this.#note(entry.step, entry.call);
  }

  /** The job's id follows from the call, which covers a crash before the entry. The entry outlasts the job's record. */
  async add<Answer>(scope: Scope, method: 'add' | 'addMany', args: AddArguments): Promise<Answer> {
    const call = identify(this.link, scope, method, args);
    const earlier = this.journal.get(addKey(call));
    if (earlier) return JSON.parse(earlier.value);
    const answer = await this.link.call<Answer>('addOnce', method, call, ...args);
    if (scope.isOver || !this.link.isRunning()) return answer;
    const saved = this.journal.save([{ type: 'add', step: scope.name, call, value: JSON.stringify(answer) }]);
    this.#note(scope.name, call);
    // The journal keeps the failure.
    this.link.owe(saved).catch(() => {});
    return answer;
  }

  takeKeys(step: string): string[] {
    const keys = this.#keys.get(step) ?? [];
    this.#keys.delete(step);
    return keys;
  }

  #note(step: string, call: string): void {
    const keys = this.#keys.get(step);
    if (keys) keys.push(addKey(call));
    else this.#keys.set(step, [addKey(call)]);
  }
}
