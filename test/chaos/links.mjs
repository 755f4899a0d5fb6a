// The links between the processes of a run and their server, and what goes wrong with them.
import { setTimeout as sleep } from 'node:timers/promises';

/** Each resolves when the link works again. Sockets that were silenced stay so: the mill must replace them. */
const HARMS = {
  async slow(relay, lease, random) {
    relay.roundTrip = lease * (0.05 + 0.25 * random());
    await sleep(lease * (1 + 2 * random()));
    relay.roundTrip = 0;
  },
  cut: (relay) => relay.cut(),
  'silent sockets': (relay) => relay.silenceOpen(),
  async silent(relay, lease, random) {
    relay.silent = true;
    await sleep(lease * (0.5 + 2 * random()));
    relay.silenceOpen();
    relay.silent = false;
  },
};

/** A relay for each place in the crew. */
export class Links {
  harmed = 0;
  #underWay = new Map();

  static async open(url, count) {
    // It is TypeScript, which the command can load only once it has begun.
    const { openRelay } = await import('../support/relay.ts');
    return new Links(await Promise.all(Array.from({ length: count }, () => openRelay(url))));
  }

  constructor(relays) {
    this.relays = relays;
  }

  /** Begins the next kind of harm to one link, once its last has ended. */
  async harm(place, lease, random) {
    await this.#underWay.get(place);
    const harms = Object.values(HARMS);
    this.#underWay.set(place, harms[this.harmed++ % harms.length](this.relays[place], lease, random));
  }

  healed() {
    return Promise.all(this.#underWay.values());
  }

  close() {
    for (const relay of this.relays) relay.close();
  }
}
