/** Sends a job an event, and resolves to the call. The event's value is its place in `ledger.steps.sends`. */
export function send(member, job, name) {
  const { sends } = member.world.ledger.steps;
  const act = (mill, call) => {
    call.number = sends.push(call) - 1;
    return mill.send(job.id, name, call.number);
  };
  return member.call('send', act, { job, name, about: `${job.name.replace(' ', '-')} ${name}` });
}

const waitsIn = (program = []) =>
  program.flatMap((each) =>
    each.waitFor ? [each] : waitsIn(each.all ?? each.race ?? (each.each && [each.each])),
  );

/** Sends the events that programs ask for. It tries again for a wait with no timeout, until one is acknowledged. */
export function sendEvents(world, random) {
  const { ledger, setup } = world;
  const supplied = new Set();

  function sendFromAny(job, name) {
    const { scope, member: owner } = job.request;
    const member = random.pick(
      world.members.filter((each) => each.isOpen && (scope.store || each === owner)),
    );
    return member && send(member, job, name);
  }

  /** Once the job is known, which may be before it is stored or after it has begun. */
  const greeted = new WeakSet();
  function sendEarly({ job, program }) {
    if (!job || !program || greeted.has(job)) return;
    greeted.add(job);
    for (const { waitFor, sent } of waitsIn(program))
      for (let left = sent === 'early' ? random.int(1, 2) : 0; left > 0; left--) sendFromAny(job, waitFor);
  }
  world.on('answer', ({ requests = [] }) => requests.forEach(sendEarly));
  world.on('begin', ({ job, request }) => sendEarly({ job, program: request.program }));

  world.on('reached', async (run, operation) => {
    const { job } = run;
    const { waitFor: name, timeout, sent } = operation;
    const course = ledger.steps.courseOf(run);
    const key = course.once(operation, 'sender', () => ({}));
    if (!name || sent === 'never' || supplied.has(key) || course.given.has(operation)) return;
    supplied.add(key);
    const race = random.between(
      0,
      4 * (run.request.scope.store ? setup.roundTrip : 0) + random.pick([0, 0.5]),
    );
    await world.sleep(sent === 'racing' ? race : random.pick([timeout ?? 50, 400]) + race);
    if (timeout !== undefined) return sendFromAny(job, name);
    const isWanted = () =>
      !job.final &&
      !course.given.has(operation) &&
      (run.request.scope.store || run.member.isOpen) &&
      ledger.steps.unread(job, name).length === 0;
    while (isWanted()) if (!(await sendFromAny(job, name))?.ok) await world.sleep(200);
    supplied.delete(key);
  });
}
