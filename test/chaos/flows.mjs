// What a producer does for a job with steps: it adds it, sends it events, and may cancel it.
import { setTimeout as sleep } from 'node:timers/promises';
import { note } from './ledger.mjs';

const EVENTS = 3;

const takesEvents = ({ parts }) => parts.includes('events') || parts.includes('tally');

function someFlow(random) {
  // A job has one checkpoint, so it has one loop.
  const loops = random() < 0.5 ? ['events', 'rows'] : ['tally'];
  const parts = ['sequence', 'parallel', 'race', 'sleep', 'children', 'add', ...loops]
    .map((part) => ({ part, place: random() }))
    .filter(({ place }) => place < 0.6)
    .sort((a, b) => a.place - b.place)
    .map(({ part }) => part);
  const isDoomed = random() < 0.25;
  return { parts, isDoomed, isStuck: isDoomed };
}

/** Resolves when the job is suspended at a wait of this kind, or has had time for that. */
async function suspension(mill, id, kind, patience) {
  for (let left = patience; left > 0; left -= 100) {
    await sleep(100);
    if ((await mill.get(id)).waitingFor?.some((wait) => wait.kind === kind)) return;
  }
}

async function escort(mill, { id, data, early, cancelAfter, lease }) {
  for (let number = 1; takesEvents(data) && number <= EVENTS; number++) {
    if (number > early) await suspension(mill, id, 'event', lease / 2);
    await mill.send(id, 'news', { number, isLast: number === EVENTS });
    note({ kind: 'sent', id, number });
  }
  if (data.isDoomed) {
    if (data.parts.includes('children')) await suspension(mill, id, 'children', lease);
    await sleep(cancelAfter);
    if (await mill.cancel(id)) note({ kind: 'cancelled', id });
  }
  note({ kind: 'escorted', id });
}

export async function addFlow(mill, { random, lease }) {
  const data = someFlow(random);
  const name = random() < 0.5 ? 'flow in thread' : 'flow on main';
  const options = {
    tenant: random() < 0.3 ? 'tenant 0' : undefined,
    ordered: random() < 0.2 ? `flows ${Math.floor(random() * 20)}` : undefined,
  };
  const plan = { early: Math.floor(random() * (EVENTS + 1)), cancelAfter: (random() * lease) / 4 };
  try {
    const { id } = await mill.add(name, data, options);
    note({ kind: 'flow', id });
    await escort(mill, { id, data, lease, ...plan });
  } catch (error) {
    if (error.code !== 'STORE_FAILED' && error.code !== 'ADD_UNCERTAIN') throw error;
  }
}

/**
 * Does what producers that were killed left undone. Any other flow gets no help, which would hide that it is stuck.
 * MongoDB finishes a dead producer's add much later, so flows may turn up at any time.
 */
export class StandIn {
  #known;
  #told;

  constructor(mill, entries) {
    const idsOf = (which) => new Set(entries.filter(which).map(({ id }) => id));
    this.mill = mill;
    this.#known = idsOf(({ kind }) => kind === 'escorted');
    this.#told = idsOf(({ kind, number }) => kind === 'sent' && number === EVENTS);
  }

  /** The flows among these records that nobody has seen to. */
  unattended(records) {
    return [...records].filter(([id, { data }]) => data.parts && !data.label && !this.#known.has(id));
  }

  async attend(records) {
    for (const [id, { data }] of this.unattended(records)) {
      this.#known.add(id);
      if (data.isDoomed) await this.mill.cancel(id);
      else if (takesEvents(data) && !this.#told.has(id)) {
        await this.mill.send(id, 'news', { number: EVENTS + 1, isLast: true }).catch((error) => {
          if (error.code !== 'JOB_FINISHED') throw error;
        });
      }
    }
  }
}
