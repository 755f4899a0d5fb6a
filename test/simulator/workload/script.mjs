import { ACTIONS } from './actions.mjs';
import { windDown } from './ending.mjs';
import { FAULTS } from './faults.mjs';
import { Requests } from './requests.mjs';
import { sendEvents } from './sends.mjs';
import { drawRole } from './setup.mjs';
import { strikeAtSteps } from './step-faults.mjs';

/** The weights of about half of a table's rows. A run that does a few things often finds more than one that does all. */
const someOf = (random, table, always) =>
  Object.fromEntries(
    Object.entries(table).map(([name, [weight]]) => [
      name,
      always.includes(name) || random.chance(0.5) ? weight : 0,
    ]),
  );

/** Waits a while for a moment at which races happen. Resolves to its `member`, and its `job` if it has one. */
function nextMoment(world, random) {
  const event = random.pick(['claim', 'claim', 'begin', 'begin', 'end', 'claimEnded', 'send', 'reply']);
  return new Promise((resolve) => {
    world.once(event, resolve);
    world.sleep(200 + 3 * world.setup.roundTrip).then(() => {
      world.off(event, resolve);
      resolve();
    });
  });
}

/** A random run: processes start, act and suffer faults for a while, and then all must come to a good end. */
export async function randomScript(world) {
  const { setup } = world;
  const random = world.random.fork();
  const large = random.chance(0.01);
  const requests = new Requests(random, setup);
  const actions = someOf(random, ACTIONS, ['add', 'addMany']);
  const faults = someOf(random, FAULTS, ['stall']);
  const faultShare = setup.calm ? 0 : random.pick([0.1, 0.2, 0.35]);
  const pace = random.pick([5, 50, 200]);
  const aim = random.pick([0, 0.3, 0.7]);
  if (setup.stepping) sendEvents(world, random.fork());
  const hasMemory = setup.stores.length < Object.keys(setup.connections).length;
  const spawn = (kind) => world.spawn(drawRole(random, setup, kind));

  // As under a supervisor, there is always a process that works every queue, or one on its way.
  let supervising = true;
  const supervise = async () => {
    while (supervising) {
      const worker = spawn('worker');
      await new Promise((resolve) => {
        world.on('processEnded', (process) => process === worker.process && resolve());
        world.on('call', ({ member, method }) => member === worker && method === 'close' && resolve());
        worker.opened.then((opened) => opened || worker.leave().then(resolve));
      });
      await world.sleep(random.pick([0, 100, 600]));
    }
  };
  supervise();
  // A process that does not work a queue would hold the jobs in its own memory for ever.
  const kinds = hasMemory ? ['worker'] : ['worker', 'worker', 'worker', 'partial', 'producer', 'bare'];
  for (let left = setup.stores.length > 0 ? random.pick([0, 1, 1, 1, 2]) : 0; left > 0; left--)
    spawn(random.pick(kinds));
  await Promise.all(world.members.map(({ opened }) => opened));

  const underWay = setup.stepping ? [strikeAtSteps(world, random.fork())] : [];
  for (let left = large ? 150 : random.int(3, 20); left > 0; left--) {
    const moment = random.chance(aim) ? await nextMoment(world, random) : undefined;
    const open = world.members.filter(({ isOpen }) => isOpen);
    const member = open.includes(moment?.member) && random.chance(0.8) ? moment.member : random.pick(open);
    const scene = { world, random, member, requests, target: moment?.job, size: large ? 40 : 8 };
    if (member && random.chance(faultShare)) FAULTS[random.weighted(faults)][1](scene);
    else if (member) {
      const name = random.weighted(actions);
      const done = ACTIONS[name][1](scene);
      if (name.startsWith('pause')) underWay.push(done);
    }
    if (!member || random.chance(0.7)) await world.sleep(random.between(0, 2 * pace));
  }
  await Promise.all(underWay);
  await windDown(world, random, () => {
    supervising = false;
  });
}
