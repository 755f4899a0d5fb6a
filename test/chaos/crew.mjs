import { fork } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';

export const ROLES = ['producer', 'producer', 'worker', 'worker', 'worker'];

/** The producers and workers of a run. One that is killed is replaced at once. */
export class Crew {
  acknowledged = 0;
  /** How many jobs with steps have been ordered, less those whose producer was killed before it was done with them. */
  flows = 0;
  /** How many ended without being told to. */
  crashes = 0;
  isEnded = false;
  #members = new Set();
  #seats = 0;

  /** `urls` has that of the store for each place in `ROLES`. */
  constructor(settings, urls, ledger) {
    this.urls = urls;
    this.settings = settings;
    this.ledger = ledger;
    for (const place of ROLES.keys()) this.#start(place);
    // One that is suspended would not notice that the run is gone.
    process.once('exit', () => this.end({ close: false }));
  }

  /** Jobs that were ordered, and are not yet answered for. */
  get owed() {
    return [...this.#members].reduce((sum, { owed }) => sum + owed, 0);
  }

  /** Jobs with steps whose producer has events left to send them, or is yet to cancel them. */
  get escorting() {
    return [...this.#members].reduce((sum, { escorting }) => sum + escorting, 0);
  }

  withPid(pid) {
    return [...this.#members].find(({ child }) => child.pid === pid);
  }

  /** Those that are up and not suspended. */
  ready(role) {
    return [...this.#members].filter((each) => each.ready && (!role || each.role === role));
  }

  get allReady() {
    return this.ready().length === ROLES.length;
  }

  order(producer, add) {
    producer.owed += add;
    producer.child.send({ add });
  }

  orderFlows(producer, flows) {
    this.flows += flows;
    producer.escorting += flows;
    producer.child.send({ flows });
  }

  kill(member) {
    // A trap and a blow may pick the same one.
    if (!this.#members.delete(member)) return;
    this.flows -= member.escorting;
    member.child.kill('SIGKILL');
    this.#start(member.place);
  }

  async suspend(member, duration) {
    member.ready = false;
    member.child.kill('SIGSTOP');
    await sleep(duration);
    member.child.kill('SIGCONT');
    member.ready = true;
  }

  /** No more calls are made to fail. */
  calm() {
    for (const { child } of this.#members) child.send({ calm: true });
  }

  /** Ends them all: with `close`, or else with SIGKILL. */
  async end({ close }) {
    const children = [...this.#members].map(({ child }) => child);
    this.isEnded = true;
    this.#members.clear();
    for (const child of children) close ? child.send({ close }) : child.kill('SIGKILL');
    await Promise.all(children.map((child) => once(child, 'exit')));
  }

  #start(place) {
    const role = ROLES[place];
    const settings = { ...this.settings, role, url: this.urls[place] };
    const child = fork(new URL('member.mjs', import.meta.url), [JSON.stringify(settings)], {
      execArgv: [],
      env: { ...process.env, CHAOS_LEDGER: this.ledger, CHAOS_SEAT: `${role}-${++this.#seats}` },
    });
    const member = { role, place, child, ready: false, owed: 0, escorting: 0 };
    this.#members.add(member);
    child.on('message', ({ ready, busy, tried = 0, acknowledged = 0, escorted = 0 }) => {
      if (ready) member.ready = true;
      if (busy) child.emit('busy');
      member.owed -= tried;
      member.escorting -= escorted;
      this.acknowledged += acknowledged;
    });
    child.on('exit', () => {
      if (this.#members.delete(member)) this.crashes++;
    });
  }
}
