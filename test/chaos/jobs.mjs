import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { defineJob } from 'threadmill';
import { machineTime, note } from './ledger.mjs';

export * from './step-jobs.mjs';

function run({ takes, failsOnce, place, key }, { id, attempt }) {
  if (key) note({ kind: 'limited', id, key, seat: process.env.CHAOS_SEAT, at: machineTime() });
  note({ kind: 'started', id, attempt, place });
  if (failsOnce && attempt === 1) throw new Error('The first attempt fails.');
  return takes ? sleep(takes, randomUUID()) : randomUUID();
}

export const inThread = defineJob({ name: 'in thread', backoff: 20, run });
export const onMain = defineJob({ name: 'on main', runIn: 'main', backoff: 20, run });

const limit = { name: 'api', key: ({ key }) => key };
export const limitedInThread = defineJob({ name: 'limited in thread', backoff: 20, limit, run });
export const limitedOnMain = defineJob({ name: 'limited on main', runIn: 'main', backoff: 20, limit, run });
