export const isFinal = ({ state }) =>
  state === 'completed' || state === 'failed' || state === 'dead' || state === 'cancelled';

export const isLeased = ({ state }) => state === 'claimed' || state === 'running';

/** The bulk of a huge job is ASCII, and reading it through would be a twentieth of a seed's time. */
const sizeOf = (text) => (text.length > 100_000 ? text.length : Buffer.byteLength(text));

/** Of a job or a settlement. */
export const bytesOf = ({ data = '', result, error, trail }) =>
  sizeOf(data) + sizeOf(result) + sizeOf(error) + sizeOf(trail);

/** The stored fields of a job, as they cross the wire. */
export const copyOf = (job) => ({
  id: job.id,
  name: job.name,
  queue: job.queue,
  group: job.group,
  priority: job.priority,
  tenant: job.tenant,
  ordered: job.ordered,
  hold: job.hold,
  key: job.key,
  parent: job.parent,
  data: job.data,
  options: job.options,
  addedAt: job.addedAt,
  state: job.state,
  position: job.position,
  dueAt: job.dueAt,
  expiresAt: job.expiresAt,
  token: job.token,
  lost: job.lost,
  attempts: job.attempts,
  startedAt: job.startedAt,
  finishedAt: job.finishedAt,
  result: job.result,
  error: job.error,
  trail: job.trail,
});

/** For a job that has an order key. */
export const holdsOrderKey = (job) =>
  job.state === 'dead' ? job.hold : job.state !== 'blocked' && !isFinal(job);
