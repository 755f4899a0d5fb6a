import type { Collection, Document, IndexDescription, MongoServerError } from 'mongodb';
import { persist } from '../../runtime/retry-transient.js';
import type { JobDocument } from './document.js';

// A query on a partial index has to include the index's filter. These cost it nothing.
export const PLAIN = { state: 'waiting', tenant: null } as const;
export const OF_TENANT = { state: 'waiting', tenant: { $gt: '' } } as const;
/** MongoDB compares only values of one type, so this matches every object and nothing else. */
export const ANY_OBJECT: Document = { $gte: {} };

const where = (partialFilterExpression: object) => ({ partialFilterExpression });
const having = (field: keyof JobDocument) => where({ [field]: { $exists: true } });

const LINE = { queue: 1, name: 1 } as const;
const ORDER = { priority: -1, position: 1 } as const;

// Queries name their index: a plan chosen while the collection was small can be ruinous once it is large.
// Sparse ones would make deleting a job cheaper than partial ones do, but are not in the Stable API.
const JOB_INDEXES: IndexDescription[] = [
  // A waiting job is in the first two, or with a tenant in the next two.
  { name: 'plain', key: { ...LINE, ...ORDER, group: 1, _id: 1 }, ...where(PLAIN) },
  { name: 'plainGroups', key: { ...LINE, group: 1, ...ORDER, _id: 1 }, ...where(PLAIN) },
  {
    name: 'turns',
    key: { ...LINE, turn: 1, position: 1, group: 1, _id: 1 },
    ...where({ state: 'waiting', turn: ANY_OBJECT }),
  },
  { name: 'tenantGroups', key: { ...LINE, tenant: 1, group: 1, ...ORDER, _id: 1 }, ...where(OF_TENANT) },
  { name: 'states', key: { queue: 1, state: 1, name: 1, position: 1 } },
  { name: 'tenants', key: { state: 1, tenant: 1, position: 1, ...LINE }, ...where({ tenant: { $gt: '' } }) },
  { name: 'keys', key: { heldKey: 1, name: 1 }, unique: true, ...having('heldKey') },
  { name: 'order', key: { orderKey: 1, place: 1 }, unique: true, ...where({ orderKey: { $gt: '' } }) },
  { name: 'due', key: { wakeAt: 1 }, ...having('wakeAt') },
  { name: 'expiry', key: { state: 1, expiresAt: 1 }, ...having('expiresAt') },
  { name: 'leases', key: { leaseEnds: 1 }, ...having('leaseEnds') },
  { name: 'children', key: { parent: 1, state: 1, position: 1 }, ...having('parent') },
  { name: 'mayRelease', key: { mayRelease: 1 }, ...having('mayRelease') },
  { name: 'mayPass', key: { mayPass: 1 }, ...having('mayPass') },
  { name: 'shelves', key: { shelf: 1, finishedAt: 1, position: 1, size: 1 }, ...having('shelf') },
];

/** It holds all that is needed to choose a page. */
export const TEXT_INDEX: IndexDescription = {
  name: 'texts',
  key: { journal: 1, kind: 1, number: 1, revision: 1, writer: 1, size: 1, _id: 1 },
};

/** A build over millions of jobs outlasts a socket's timeout. It goes on, and asking again waits for the same build. */
export async function buildJobIndexes(jobs: Collection<JobDocument>): Promise<void> {
  await persist(
    () => jobs.createIndexes(JOB_INDEXES),
    (error) => (error as Error).name === 'MongoNetworkTimeoutError',
  );
}

/** Format 1 names these in every claim. Without them its workers, which know no order keys, can take no job. */
const RETIRED = ['ready', 'groups'];

export async function dropRetiredIndexes(jobs: Collection<JobDocument>): Promise<void> {
  // Dropping waits for the open transactions, even when there is nothing to drop.
  for (const { name = '' } of await jobs.indexes()) {
    if (!RETIRED.includes(name)) continue;
    await jobs.dropIndex(name).catch((error: MongoServerError) => {
      if (error.codeName !== 'IndexNotFound') throw error;
    });
  }
}
