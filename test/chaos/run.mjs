import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { createMill } from 'threadmill';
import { audit } from './audit.mjs';
import { Crew, ROLES } from './crew.mjs';
import { StandIn } from './flows.mjs';
import { readLedger } from './ledger.mjs';
import { Links } from './links.mjs';
import { randomFrom } from './random.mjs';
import { layTrap, POINTS } from './traps.mjs';

const KILLS_PER_SUSPENSION = 5;
const KILLS_PER_RESTART = 34;

/** While a trap waits, this many jobs with steps are kept under way, in all at most `FLOWS_PER_TRAP` for it. */
const [BAIT, FLOWS_PER_TRAP] = [6, 500];

/** After the last blow, jobs that are unfinished when none has completed for this long count as lost. */
const STALL = 30_000;

/** Runs producers and workers on a server from `STORES` while doing them harm, and audits the outcome. */
export async function runChaos(server, options) {
  const { seed, flaws = [], lease, onStep = () => {} } = options;
  const url = await server.fresh();
  const ledger = mkdtempSync(join(tmpdir(), 'threadmill-ledger-'));
  // SQLite has no link.
  const links = options.links > 0 && server.restart ? await Links.open(url, ROLES.length) : undefined;
  const urls = ROLES.map((_, place) => links?.relays[place].url ?? url);
  const crew = new Crew({ seed, flaws, lease }, urls, ledger);
  let mill;
  try {
    await until(crew, () => crew.allReady);
    const [harm, trapped] = await Promise.all([
      storm(crew, server, links, { ...options, random: randomFrom(seed), onStep }),
      springTraps(crew, ledger, { ...options, onStep }),
    ]);
    crew.orderFlows(await someProducer(crew), Math.max(options.flows - crew.flows, 0));
    await until(crew, () => crew.escorting === 0 && crew.allReady);
    crew.calm();
    mill = await createMill({ connection: url, work: false });
    const standIn = new StandIn(mill, readLedger(ledger));
    await standIn.attend(await recordsOf(mill));
    await drain(mill, standIn, onStep);
    await crew.end({ close: true });
    const records = await recordsOf(mill);
    const late = standIn.unattended(records).map(([id]) => ({ kind: 'late', id }));
    return { ...harm, trapped, crashes: crew.crashes, ...audit([...readLedger(ledger), ...late], records) };
  } finally {
    await Promise.all([crew.end({ close: false }), mill?.close()]);
    links?.close();
    rmSync(ledger, { recursive: true });
  }
}

async function until(crew, condition) {
  while (!condition()) {
    if (crew.crashes > 0) throw new Error('A producer or worker ended by itself.');
    if (crew.isEnded) throw new Error('The run has ended.');
    await sleep(10);
  }
}

async function someProducer(crew) {
  await until(crew, () => crew.ready('producer').length > 0);
  return crew.ready('producer')[0];
}

/**
 * Kills or suspends whoever first reaches a point around a step. The points take turns, and in the next round each gets
 * the other harm. Resolves to what was done.
 */
async function springTraps(crew, ledger, { seed, traps, lease, onStep }) {
  const done = [];
  for (let turn = seed * traps; done.length < traps; turn++) {
    const point = POINTS[turn % POINTS.length];
    const kills = ((turn % POINTS.length) + Math.floor(turn / POINTS.length)) % 2 === 0;
    const trap = layTrap(ledger, point);
    const most = crew.flows + FLOWS_PER_TRAP;
    await until(crew, () => {
      if (trap.caught()) return true;
      if (crew.flows > most) throw new Error(`No process came to the point "${point}".`);
      const [producer] = crew.ready('producer');
      if (producer && crew.escorting < BAIT && crew.ready('worker').length > 0) crew.orderFlows(producer, 1);
    });
    const member = crew.withPid(trap.caught());
    if (member && kills) crew.kill(member);
    else if (member) void crew.suspend(member, 2 * lease);
    trap.release();
    done.push(`${kills ? 'killed' : 'suspended'} ${point}`);
    onStep(done.at(-1));
  }
  return done;
}

async function storm(crew, server, links, options) {
  const { random, jobs, flows, kills, lease, onStep } = options;
  const harm = { kills: 0, suspensions: 0, restarts: 0, links: 0 };
  const linkFaults = links ? options.links : 0;
  const pick = (members) => members[Math.floor(random() * members.length)];

  async function addUpTo(total) {
    await until(crew, () => crew.ready('producer').length > 0);
    const producers = crew.ready('producer');
    const each = Math.ceil(Math.max(total - crew.acknowledged - crew.owed, 1) / producers.length);
    for (const producer of producers) crew.order(producer, each);
    const moreFlows = Math.ceil((flows * Math.min(total / jobs, 1) - crew.flows) / producers.length);
    for (const producer of moreFlows > 0 ? producers : []) crew.orderFlows(producer, moreFlows);
  }

  /** Resolves to a process that is, as a rule, in the midst of adding or running jobs. */
  async function nextVictim(role) {
    const areUp = () => crew.ready('worker').length > 0 && crew.ready('producer').length > 0;
    // On a slow store, the blows would otherwise be over before most jobs were added.
    await until(crew, () => areUp() && crew.ready('producer').every(({ owed }) => owed <= jobs / blows));
    const victim = pick(crew.ready(role));
    await addUpTo((jobs * (harm.kills + harm.suspensions + harm.restarts + harm.links + 1)) / blows);
    await once(victim.child, 'busy', { signal: AbortSignal.timeout(300) }).catch(() => {});
    await sleep(random() * 20);
    return victim;
  }

  const anyRole = () => (random() < 0.3 ? 'producer' : 'worker');
  const blows = kills * (1 + 1 / KILLS_PER_SUSPENSION + 1 / KILLS_PER_RESTART) + linkFaults;
  async function harmLinksUpTo(total) {
    for (; harm.links < total; harm.links++)
      await links.harm((await nextVictim(anyRole())).place, lease, random);
  }
  for (; harm.kills < kills; harm.kills++) {
    if (harm.kills % KILLS_PER_SUSPENSION === 0) {
      void crew.suspend(await nextVictim(anyRole()), lease * (1.5 + random()));
      harm.suspensions++;
    }
    if (server.restart && harm.kills % KILLS_PER_RESTART === 1) {
      await nextVictim('worker');
      await server.restart();
      harm.restarts++;
    }
    await harmLinksUpTo((linkFaults * harm.kills) / kills);
    crew.kill(await nextVictim(anyRole()));
    onStep(`${harm.kills + 1} killed, ${crew.acknowledged} acknowledged`);
  }
  await harmLinksUpTo(linkFaults);
  await links?.healed();
  do {
    await addUpTo(jobs);
    await until(crew, () => crew.owed === 0 && crew.allReady);
  } while (crew.acknowledged < jobs);
  return harm;
}

async function drain(mill, standIn, onStep) {
  for (let best = -1, since = 0; best < 0 || performance.now() - since < STALL; await sleep(500)) {
    const { waiting, delayed, running, completed } = await mill.stats();
    if (waiting + delayed + running === 0) return;
    if (completed <= best) {
      await standIn.attend(await recordsOf(mill, 'delayed'));
      continue;
    }
    [best, since] = [completed, performance.now()];
    onStep(`${waiting} waiting, ${delayed} delayed, ${running} running`);
  }
}

async function recordsOf(mill, state) {
  const records = new Map();
  let cursor;
  do {
    const page = await mill.list({ state, limit: 1000, cursor });
    for (const { id, state, result, data, parent } of page.jobs)
      records.set(id, { state, result, data, parent });
    cursor = page.cursor;
  } while (cursor);
  return records;
}
