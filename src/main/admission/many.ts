import { refuse } from '../../shared/checks.js';
import { detachData } from '../../shared/codec/ports.js';
import { InvalidOptionError } from '../../shared/errors.js';
import { LONGEST_VALIDATION } from '../../shared/schema.js';
import { itemId } from '../../shared/steps/entries.js';
import { demand } from '../drivers/features.js';
import type { StoredJob } from '../drivers/stored-job.js';
import type { Runtime } from '../runtime/runtime.js';
import type { JobRow } from '../store/job-row.js';
import { wasAdded } from './batch-id.js';
import type { aBatchCall, CheckedCall } from './call-checks.js';
import type { JobHandle } from './callers.js';
import { handleFor } from './calls.js';
import { ranInline } from './inline.js';
import type { Plan } from './plan.js';
import { adopt, rowAt, rowFor } from './rows.js';
import type { Sequence } from './sequence.js';
import type { AdmissionSettings } from './settings.js';

interface ManyHost {
  readonly settings: AdmissionSettings;
  readonly runtime: Runtime;
  readonly sequence: Sequence;
}

/** One call of `addMany` or `job.runMany`. */
export interface Many {
  readonly plan: Plan;
  readonly items: Iterable<unknown>;
  readonly onDone: ReturnType<typeof aBatchCall>['onDone'];
  planFollowUp(job: string, call: CheckedCall): Plan;
  /** The job that runs them as its children. It makes up their id, and reads their results from their records. */
  readonly parent: StoredJob | undefined;
}

export interface StoredMany {
  readonly count: number;
  readonly handles: JobHandle[];
  /** On the sync connection: resolves when they have run. */
  readonly ran: Promise<void> | false;
}

/** The items in order, and then their `onDone` job. */
function rowsOf(settings: AdmissionSettings, { plan, items, onDone, planFollowUp }: Many) {
  const { id, connection } = plan.call;
  const made = Array.from(items, (item, index) =>
    rowAt(index, settings, plan, item, id && itemId(id, index)),
  );
  if (!onDone) return made;
  demand(plan.connection.driver.traits, 'records', 'The option "onDone"');
  const name = onDone.job ?? refuse('"job" in "onDone"', 'a definition or a name', undefined);
  const followUp = planFollowUp(name, { ...onDone.options, connection, id, isFollowUp: true });
  return [...made, rowFor(settings, followUp, onDone.data)];
}

function makeChild(row: JobRow, parent: StoredJob): void {
  if (row.ordered && row.ordered === parent.ordered && row.queue === parent.queue) {
    throw new InvalidOptionError(
      `Job "${row.name}" has the order key "${row.ordered}" of its parent "${parent.name}", so each would wait for the other. ` +
        'Give it another key or queue.',
    );
  }
  row.parent = parent.id;
}

export async function storeMany({ settings, runtime, sequence }: ManyHost, many: Many): Promise<StoredMany> {
  const { plan, onDone, parent } = many;
  const { call, connection } = plan;
  const made = rowsOf(settings, many);
  let isRepeat = false;
  const lookedUp = async () => {
    const all = await Promise.all(made);
    isRepeat = await wasAdded(all, connection, call.tx);
    return all;
  };
  const isValidating = made.some((row) => row instanceof Promise);
  const ready = call.id && !parent ? lookedUp() : isValidating ? Promise.all(made) : (made as JobRow[]);
  const due = sequence.inTurn(plan, ready);
  if (due instanceof Promise) runtime.background.track(Promise.allSettled([due]), LONGEST_VALIDATION);
  const rows = due instanceof Promise ? await due : due;
  runtime.assertOpen(true);
  if (parent) for (const row of rows) makeChild(row, parent);
  // Buffers are detached only after every item has passed, so that a refused batch leaves them with the caller.
  if (call.transfer && !isRepeat) for (const row of rows) row.data = detachData(row.data);
  const followUp = onDone && rows.pop();
  const jobs = followUp ? [adopt(followUp, rows), ...rows] : rows;
  const stored = (isNew: boolean): StoredMany => ({
    count: jobs.length,
    handles: parent ? [] : rows.map((row) => handleFor(row, plan, isNew)),
    ran: isNew && !parent && connection.inline && ranInline(jobs, connection),
  });
  if (isRepeat) return stored(false);
  return new Promise((resolve, refused) => {
    const accepted = (existing: string | undefined) => resolve(stored(!existing));
    connection.intake.submit({ jobs, accepted, refused }, call.tx);
  });
}
