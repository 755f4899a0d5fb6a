import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { defineJob } from 'threadmill';
import { note } from './ledger.mjs';

export * from './step-jobs.mjs';

function run({ takes, failsOnce, place }, { id, attempt }) {
  note({ kind: 'started', id, attempt, place });
  if (failsOnce && attempt === 1) throw new Error('The first attempt fails.');
  return takes ? sleep(takes, randomUUID()) : randomUUID();
}

export const inThread = defineJob({ name: 'in thread', backoff: 20, run });
export const onMain = defineJob({ name: 'on main', runIn: 'main', backoff: 20, run });
