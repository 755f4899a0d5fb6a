import { anObject } from '../../shared/checks.js';
import { now } from '../../shared/clock.js';
import { digest } from '../../shared/digest.js';
import { InvalidOptionError, JobCancelledError, UnsupportedError } from '../../shared/errors.js';
import type { Captured } from '../../shared/plugins/plugins.js';
import { obstacleOf } from '../../shared/steps/obstacle.js';
import type { Changes, News, Question, Suspension } from '../../shared/steps/protocol.js';
import type { Admission } from '../admission/admission.js';
import { demandJournals } from '../drivers/features.js';
import { NOTHING_AFTER } from '../drivers/journal.js';
import type { ClaimedJob } from '../scheduler/claimed-job.js';
import type { JobCall, JobCalls } from '../scheduler/job-calls.js';
import { isLeased, State } from '../scheduler/states.js';
import { stampOf } from '../store/captured-in-data.js';
import type { Retry } from '../store/journal-store.js';
import { JournalReader } from '../store/journal-text.js';
import { endOf, reviveFailed } from './groups.js';
import { OpenJournal } from './open-journal.js';

export interface StepCallsHost {
  readonly admission: Pick<Admission, 'addMany'>;
  readonly calls: Pick<JobCalls, 'call'>;
}

/** A child may have been added after its parent was cancelled. Once it is suspended, no worker would notice that. */
async function endIfOrphaned({ connection, job, policy }: ClaimedJob, retry: Retry): Promise<void> {
  if (!policy.child || !connection.durable) return;
  const parent = await retry(() => connection.journals.lookUp(job.parent));
  if (parent?.state === 'cancelled') await connection.cancellations.cancel([job.id]);
}

/** The calls by which a job's steps reach its store. */
export function stepCalls({ admission, calls }: StepCallsHost): Record<string, JobCall> {
  const journals = new WeakMap<ClaimedJob, OpenJournal>();
  /** The groups whose dead children have been retried along with their parent. */
  const revived = new WeakMap<ClaimedJob, Set<string>>();

  function running(from: ClaimedJob | undefined): [ClaimedJob, OpenJournal] {
    const journal = from && isLeased(from.state) && !from.hasTimedOut && journals.get(from);
    if (journal) return [from, journal];
    throw new JobCancelledError('The job was stopped, so it stores no more steps.');
  }

  async function checkWaits(caller: ClaimedJob | undefined, { afterEvent, groups }: Question): Promise<News> {
    const [from, { retry, wasRevived }] = running(caller);
    const { connection, job } = from;
    // Opening the journal does not do this, since the job may yet go back unstarted.
    if (wasRevived) from.history.steps = 'stored';
    const done = revived.get(from) ?? new Set();
    for (const group of wasRevived ? groups : []) {
      if (!group.only || done.has(group.id)) continue;
      revived.set(from, done.add(group.id));
      await reviveFailed(group, connection, retry);
    }
    const time = connection.time.toEpoch(now());
    // The count is read before the children, so one that ends in between raises it above what the job has seen.
    const reader = new JournalReader(job.id, NOTHING_AFTER, afterEvent ?? NOTHING_AFTER);
    const [{ events }] = await Promise.all([
      connection.journals.read(reader, retry),
      endIfOrphaned(from, retry),
    ]);
    const { ended } = reader;
    const ends = groups.map((group) =>
      ended >= group.endedBefore + group.count ? endOf(group, connection, retry) : undefined,
    );
    return { now: time, events, ended, groups: await Promise.all(ends) };
  }

  return {
    openSteps(from) {
      if (!from || from.state === State.Done)
        throw new InvalidOptionError('Steps are for a job\'s "run" while it runs, and not for "failed".');
      const { handler, policy, job } = from;
      const what = `Using steps in job "${job.name}"`;
      const obstacle = obstacleOf(
        handler.definition,
        policy.streamed === true,
        job.data,
        '. Leave out "transfer"',
      );
      if (obstacle) throw new UnsupportedError(`${what} is not possible: ${obstacle}.`);
      demandJournals(from.connection.driver, what);
      if (!journals.has(from)) journals.set(from, new OpenJournal(from));
      return running(from)[1].open();
    },
    async saveSteps(caller, changes: Changes) {
      const [{ connection, job }, journal] = running(caller);
      const wait = changes.entries.find((entry) => entry.type === 'step' && entry.state === 'waiting');
      if (connection.inline && wait?.type === 'step' && wait.kind !== 'children') {
        throw new UnsupportedError(
          `Job "${job.name}" waits at "${wait.name}", but the sync connection runs jobs at once. Use memory, or testJob.`,
        );
      }
      await journal.save(changes);
      if (changes.entries.some(({ type }) => type === 'step')) connection.onlooker?.storedSteps(job.id);
      return connection.durable && connection.state === 'closing';
    },
    checkWaits,
    async hasJob(caller, id: string) {
      const [{ connection }, { retry }] = running(caller);
      return (await retry(() => connection.journals.lookUp(id))) !== undefined;
    },
    async addChildren(caller, name: string, items: unknown, options: object, captured?: Captured) {
      const [from] = running(caller);
      const { connection, job } = from;
      try {
        await admission.addMany(
          name,
          items,
          { ...options, connection: connection.name },
          { captured, parent: job },
        );
      } finally {
        // Another process may have cancelled the job before its children were there to be found.
        if (connection.durable || !isLeased(from.state)) connection.families.check(job.id);
      }
    },
    /** `call` tells it from the job's other calls, in every attempt. */
    addOnce(
      caller,
      method: string,
      call: string,
      name: string,
      data: unknown,
      given: unknown,
      captured?: Captured,
    ) {
      const [from] = running(caller);
      const { job } = from;
      const options = anObject(given ?? {}, 'The options of the call');
      const id =
        options.id ??
        digest(JSON.stringify([job.id, job.addedAt, job.key && stampOf(job.data), call])).slice(0, 22);
      return calls.call(from, method, [name, data, { ...options, id }, captured]);
    },
    suspend(from, suspension: Suspension) {
      if (from) from.suspension = suspension;
    },
  };
}
