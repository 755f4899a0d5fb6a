import { ACTIONS } from './actions.mjs';
import { FAULTS } from './faults.mjs';

const MOMENTS = ['stepCalled', 'reached', 'given', 'checkpoint', 'addedInStep', 'end'];

/** Resolves to the next run with a program that comes to one of some moments, or to nothing if none does soon. */
function nextRun(world, random) {
  const events = MOMENTS.filter(() => random.chance(0.5));
  return new Promise((resolve) => {
    const hear = (run) => run.request.program && done(run);
    const done = (run) => {
      for (const event of events) world.off(event, hear);
      resolve(run);
    };
    for (const event of events) world.on(event, hear);
    world.sleep(700 + 5 * world.setup.roundTrip).then(done);
  });
}

/** Strikes at a step, or within the few round trips that follow it: where it is stored, and where its job is suspended. */
export async function strikeAtSteps(world, random) {
  const { calm, roundTrip, lease } = world.setup;
  const faults = calm ? {} : { kill: 3, stall: 1, cutOff: 2, failingCalls: 3, loseLease: 3 };
  const weights = { cancel: 2, cancelParent: 2, close: 2, retry: 1, ...faults };
  for (let left = random.int(0, 8); left > 0; left--) {
    const run = await nextRun(world, random);
    if (!run) continue;
    if (random.chance(0.8)) await world.sleep(random.between(0, random.pick([0.3, 4 * roundTrip + 0.3])));
    const what = random.weighted(weights);
    const isOwn = what !== 'cancel' && what !== 'cancelParent';
    const member = isOwn || random.chance(0.5) ? run.member : random.pick(world.members);
    if (!member.isOpen) continue;
    const scene = { world, random, member };
    if (what === 'cancel') ACTIONS.cancel[1]({ ...scene, target: run.job });
    else if (what === 'cancelParent') ACTIONS.cancel[1]({ ...scene, target: run.request.addedBy });
    else if (what === 'loseLease') member.process.stall(2.2 * lease, { mainOnly: random.chance(0.5) });
    else (FAULTS[what] ?? ACTIONS[what])[1](scene);
  }
}
