import type { Transfer } from '../../shared/codec/encode.js';
import type { Payload } from '../../shared/codec/payload.js';
import { validate } from '../../shared/schema.js';
import { checkPortable, snapshot } from '../../shared/snapshot.js';
import { withCaptured } from '../store/captured-in-data.js';
import { JobRow } from '../store/job-row.js';
import { textFrom } from './flow.js';
import { groupOf } from './limit-groups.js';
import { isRerun, type Plan } from './plan.js';
import type { AdmissionSettings } from './settings.js';

/** As `rowFor`, for one item of many, which an error then names. */
export function rowAt(
  index: number,
  settings: AdmissionSettings,
  plan: Plan,
  data: unknown,
  id?: string,
): JobRow | Promise<JobRow> {
  const blame = (error: unknown): never => {
    if (error instanceof Error) error.message = `Item ${index}: ${error.message}`;
    throw Object.assign(error as object, { index });
  };
  try {
    const row = rowFor(settings, plan, data, id);
    if (!(row instanceof Promise)) return row;
    const blamed = row.catch(blame);
    // An item after it may be refused first, and then nobody awaits this one.
    blamed.catch(() => {});
    return blamed;
  } catch (error) {
    return blame(error);
  }
}

/** A job with the snapshot of its data, in a promise only if its schema is asynchronous. */
export function rowFor(
  settings: AdmissionSettings,
  plan: Plan,
  data: unknown,
  id = plan.call.id,
): JobRow | Promise<JobRow> {
  const schema = plan.definition?.input;
  if (!schema) return validRow(settings, plan, data, id);
  const output = validate(schema, data, plan.name);
  return output instanceof Promise
    ? output.then((late) => validRow(settings, plan, late, id))
    : validRow(settings, plan, output, id);
}

function validRow(settings: AdmissionSettings, plan: Plan, data: unknown, id: string | undefined): JobRow {
  const { name, definition, call, flow } = plan;
  const ordered = flow ? textFrom(flow.ordered, data, name, 'ordered') : '';
  const tenant = flow ? textFrom(flow.tenant, data, name, 'tenant') : '';
  const group = groupOf(settings, name, definition, data, tenant);
  const payload = payloadFor(plan, data, call.transfer);
  const { key } = call;
  const { queue, priority, options, delay, late } = plan;
  // Not a spread of the plan: V8 would give each such object a shape of its own, and slow every read of it.
  const kind =
    key === undefined && id === undefined
      ? plan
      : {
          name,
          queue,
          priority,
          options,
          delay,
          key,
          id,
          rerun: isRerun(call),
          debounce: call.debounce?.max,
          late,
        };
  const row = new JobRow(kind, payload);
  if (group) row.group = group;
  if (!flow) return row;
  if (tenant) row.tenant = tenant;
  if (ordered) row.ordered = ordered;
  row.follow(flow);
  return row;
}

/** The snapshot of a job's data, as its store takes it. */
export function payloadFor(
  { name, definition, connection, captured }: Pick<Plan, 'name' | 'definition' | 'connection' | 'captured'>,
  data: unknown,
  transfer?: Transfer,
): Payload {
  const forProcess = definition?.runIn === 'process';
  let payload = snapshot(data, 'data', name, connection.durable, connection.types, transfer, !forProcess);
  if (forProcess) checkPortable(payload, `Job "${name}" got data`, 'data');
  if (captured) payload = withCaptured(payload, captured, connection.durable);
  const oversize = typeof payload === 'string' && connection.oversize(name, 'data', payload);
  if (oversize) throw oversize;
  return payload;
}

/** Makes a job wait for others. With none to wait for, it runs at once. */
export function adopt(parent: JobRow, children: JobRow[]): JobRow {
  const { id } = parent;
  for (const child of children) child.parent = id;
  parent.children = children.length;
  if (children.length > 0) parent.state = 'blocked';
  return parent;
}
