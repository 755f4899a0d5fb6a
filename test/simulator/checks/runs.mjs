import { couldLoseLease, wasBystander } from './excuses.mjs';

/** Code runs only under a claim, once for each, and never again once it has given a result that could be stored. */
export function checkRuns(world) {
  const { ledger } = world;

  world.on('begin', (run) => {
    const { job, member, request, claim, earlier } = run;
    if (
      request.scope.store &&
      (!claim || job.runs.some((each) => each.claim === claim && !wasBystander(each)))
    ) {
      world.fail('run-twice', `${member.name} began ${job.name} with no claim of its own for this run.`);
    }
    if (job.runs.some((each) => each.member === member && !each.outcome)) {
      world.fail('overlap', `${member.name} began ${job.name} while its last run there is under way.`);
    }
    if (request.atomic) checkAtomic(run);
    if (request.follows) world.afterEvents(() => checkFollows(run));
    const { delay } = job.request.options;
    if (delay && !job.updated && !request.scope.inline && world.time < job.request.calledAt + delay - 2) {
      world.fail('early', `${job.name} began before its delay of ${delay} ms had passed.`);
    }
    const { debounce } = request.options;
    if (debounce && world.time < request.calledAt + debounce - 2)
      world.fail('early', `${job.name} began with data that had not waited ${debounce} ms.`);
    // A process that has lost its lease may begin what it was handed before it learns of that.
    const repeated = !claim?.ending && earlier.find(counts);
    if (repeated && job.revivals === 0) {
      world.fail(
        'repeat',
        `${member.name} began ${job.name} again, though it had returned in ${repeated.member.name}.`,
      );
    }
  });

  world.on('outcome', ({ job }, { attempts, error, job: stored }) => {
    const isBlamed =
      attempts > stored.attempts && error.includes('WORKER_CRASHED') && !error.includes('given up');
    if (isBlamed && !job.runs.some(({ crashed }) => crashed))
      world.fail('blame', `${job.name} has spent an attempt on a crash that was not its own.`);
  });

  function checkFollows({ job, request }) {
    if (request.follows.some((child) => child.job && !child.job.final && child.job.revivals === 0)) {
      world.fail('early', `${job.name} began before the jobs that it follows had finished.`);
    }
  }

  function checkAtomic({ job, member, request }) {
    const other = [...ledger.running].find(
      (run) => run.request.atomic && run.request.scope.name === request.scope.name,
    );
    // Only `stop` and `restart` wait for the run that they end, and `cancel` does not.
    if (other && !other.job.cancelAsked && world.troubledUntil < other.startedAt - world.setup.lease) {
      world.fail(
        'atomic',
        `${member.name} began ${job.name} while ${other.job.name} runs in ${other.member.name}.`,
      );
    }
  }

  world.on('finish', () => {
    for (const { tag, job, options, acceptedAt, calledAt, scope } of ledger.requests) {
      if (
        (options.onDuplicate !== 'rerun' && !options.debounce) ||
        acceptedAt === Infinity ||
        job.final !== 'completed'
      )
        continue;
      if (!job.runs.some(({ startedAt }) => startedAt >= calledAt)) {
        world.fail('rerun', `#${tag} asked for a rerun of ${job.name} on ${scope.name}, and there was none.`);
      }
    }
  });
}

/** Whether a run gave a result that nothing allows the mill to drop. */
function counts(run) {
  const { outcome, claim, member, job, startedAt, endedAt, toldAt } = run;
  const { timeout = Infinity } = job.request.options;
  // The time for a job with steps also covers reading them, and those that are in flight at its end.
  const timedOut = endedAt - startedAt >= timeout - 1 || (run.request.program && timeout < Infinity);
  // A mill stops jobs and hands them back when it closes, and when it cannot renew their places.
  const handedBack =
    (claim?.ending === 'waiting' && member.state !== 'open') ||
    (['waiting', 'retrying'].includes(claim?.ending) && couldLoseLease(member, startedAt));
  return (
    outcome === 'returned' &&
    toldAt === Infinity &&
    !timedOut &&
    !handedBack &&
    claim?.ending !== 'lost' &&
    !wasBystander(run)
  );
}
