import { suggest } from '../../shared/checks.js';
import { InvalidOptionError } from '../../shared/errors.js';
import type { StepKind } from '../../shared/steps/entries.js';
import type { TestedJob } from './test-link.js';

/** A result that the job never asked for is most likely misspelt, and then the real step has run in its place. */
export function refuseUnusedSteps(
  { definition, settings }: TestedJob,
  reached: ReadonlyMap<string, StepKind>,
): void {
  if (settings.signal?.aborted) return;
  const takers = [...reached].flatMap(([name, kind]) => (kind === 'step' || kind === 'children' ? name : []));
  const unused = [...(settings.steps?.keys() ?? [])].find((name) => !takers.includes(name));
  if (unused === undefined) return;
  const kind = reached.get(unused);
  const why = kind
    ? `that is a ${kind === 'sleep' ? 'sleep, which takes no time' : 'wait for an event. Give it in "events"'}.`
    : `job "${definition.name}" ended without reaching a step of that name. ${suggest(unused, takers)}`;
  throw new InvalidOptionError(`"steps" in the options of testJob has "${unused}", but ${why}`);
}
