import { isUntroubled, newsTime, wasOnItsWay } from './excuses.mjs';

/** A job whose `cancel` resolved to true ends as cancelled. It stops at once in that process, and soon in others. */
export function checkCancels(world) {
  /** By job: the call that cancelled it. */
  const cancels = new Map();

  world.on('answer', (call) => {
    const { method, value, job, member } = call;
    if (method !== 'cancel' || value !== true) return;
    cancels.set(job, call);
    const check = () => {
      if (job.final !== 'cancelled')
        world.fail('cancel', `${member.name} cancelled ${job.name}, which is ${job.final ?? 'unfinished'}.`);
    };
    world.afterEvents(check);
    world.loop.after(newsTime(world), undefined, () => checkTold(job, call));
    world.loop.after(3 * newsTime(world), undefined, () => checkRecord(job, call));
  });

  /** The record of a cancelled job shows each run of a process that was well, however late its store heard of it. */
  function checkRecord(job, { member }) {
    const { store } = job.request.scope;
    const runs = job.runs.filter(
      (run) => isUntroubled(run.member, run.startedAt) && run.thread.alive && run.outcome !== 'suspended',
    );
    const hasEnded = runs.every(({ endedAt }) => endedAt + newsTime(world) < world.time);
    if (!store || runs.length === 0 || !hasEnded || !member.isOpen) return;
    void member
      .call('get', (mill) => mill.get(job.id))
      .then(({ value }) => {
        if (value?.state === 'cancelled' && value.attemptCount < runs.length)
          world.fail(
            'cancel',
            `${job.name} ran ${runs.length} times, and its record says ${value.attemptCount}.`,
          );
      });
  }

  function checkTold(job, { answeredAt }) {
    for (const { outcome, toldAt, member, step, startedAt, company } of job.runs) {
      // A batch goes on while any of its jobs was not cancelled, or only lately.
      const isWanted = (run) => !(cancels.get(run.job)?.answeredAt <= answeredAt);
      if (
        company.some(isWanted) ||
        outcome ||
        toldAt < Infinity ||
        step.by === 'spinning' ||
        startedAt > answeredAt ||
        !isUntroubled(member, answeredAt)
      )
        continue;
      world.fail(
        'cancel',
        `${job.name} was cancelled at ${answeredAt.toFixed(1)}, and ${member.name} has not told it to stop.`,
      );
    }
  }

  world.on('begin', (run) => {
    const { job, member } = run;
    const call = cancels.get(job);
    if (!call || wasOnItsWay(run, call.answeredAt)) return;
    if (
      call.member === member ||
      (world.time > call.answeredAt + newsTime(world) && isUntroubled(member, call.answeredAt))
    ) {
      world.fail('cancel', `${member.name} began ${job.name}, which ${call.member.name} had cancelled.`);
    }
  });

  world.on('final', (job) => {
    if (cancels.has(job) && job.final !== 'cancelled')
      world.fail('cancel', `${job.name} was cancelled, and is now ${job.final}.`);
  });
}
