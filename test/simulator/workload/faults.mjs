import { FATES } from '../store/link.mjs';

const durationFor = (random, { lease }) =>
  lease * random.pick([0.02, 0.1, 0.5, 0.9, 1.2, 2.2]) * random.between(0.9, 1.1);

const outageFate = (random) => random.pick(['refused', 'swallowed', 'unanswered']);

/** What goes wrong in a world, each with its weight. */
export const FAULTS = {
  kill: [2, ({ member }) => member.kill()],

  stall: [
    3,
    ({ member, random, world }) =>
      member.process.stall(durationFor(random, world.setup), {
        mainOnly: random.chance(0.5),
        timersFirst: random.chance(0.7),
      }),
  ],

  cutOff: [
    2,
    ({ member, random, world }) =>
      random.pick(member.links)?.cut(durationFor(random, world.setup), outageFate(random)),
  ],

  outage: [
    1,
    ({ random, world }) => {
      const [duration, fate] = [durationFor(random, world.setup), outageFate(random)];
      for (const { links, process } of world.members) if (process.alive) links[0]?.cut(duration, fate);
    },
  ],

  failingCalls: [
    4,
    ({ member, random, world }) => {
      const link = random.pick(member.links);
      const until = world.time + random.pick([50, 300, 1500]);
      const methods = ['claim', 'settle', 'swap', 'add', 'extend', 'cancel'];
      if (world.setup.stepping) methods.push('write', 'write', 'post', 'readJournals', 'get');
      const only = random.pick([undefined, undefined, ...methods]);
      const share = random.pick(only ? [0.3, 0.7] : [0.05, 0.3]);
      const fates = random.pick([FATES, ['refused', 'reset'], ['slow']]);
      if (!link) return;
      link.fateOf = (method) =>
        world.time < until && method === (only ?? method) && link.random.chance(share)
          ? link.random.pick(fates)
          : undefined;
    },
  ],

  unreliableHints: [
    1,
    ({ member, random }) => {
      for (const link of member.links)
        Object.assign(link, { hintLoss: random.pick([0.3, 1]), hintRepeats: 0.3 });
    },
  ],

  clockJump: [
    0.5,
    ({ member, random, world }) => {
      const jump = random.pick([-60_000, -500, 500, 3000]);
      member.process.skew += jump;
      member.clockSetBack += Math.max(-jump, 0);
      member.clockJumped = true;
      world.note(member, `has its wall clock set to ${member.process.skew} ms ahead`);
    },
  ],
};

export function stopFaults(world) {
  for (const link of world.members.flatMap(({ links }) => links)) {
    Object.assign(link, { fateOf: () => undefined, hintLoss: 0, hintRepeats: 0 });
  }
}
