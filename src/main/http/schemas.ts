import type { Figures } from '../../shared/stats.js';
import type { KeyUsage, LimitUsage, Usage } from '../../shared/usage.js';
import { state } from './fields.js';
import type {
  Backlogs,
  DeadGroup,
  ErrorBody,
  Explanation,
  JobSummary,
  KeyBacklog,
  TenantBacklog,
  WirePreset,
  WireSchedule,
  WireSteps,
} from './wire.js';

// The JSON Schemas of answers. Each names every field of its type, or it does not compile.

export const string = { type: 'string' };
export const number = { type: 'number' };
export const boolean = { type: 'boolean' };
export const some = { type: 'object' };
export const arrayOf = (items: object) => ({ type: 'array', items });
export const objectOf = <T = Record<string, unknown>>(properties: Record<keyof NoInfer<T>, object>) => ({
  type: 'object',
  properties,
});

export const ok = objectOf({ ok: { const: true } });
export const added = objectOf({ id: string, duplicate: boolean });
export const count = objectOf({ count: number });
export const error = objectOf({ name: string, message: string, stack: string, code: {}, cause: {} });

export const refusal = objectOf<ErrorBody>({
  error: objectOf<ErrorBody['error']>({
    code: string,
    message: string,
    field: string,
    issues: arrayOf(some),
    id: string,
  }),
});

const stepKind = { enum: ['step', 'sleep', 'event', 'children'] };
const waitingFor = arrayOf(objectOf({ kind: stepKind, name: string }));

const summary = objectOf<JobSummary>({
  id: string,
  name: string,
  queue: string,
  state: state.schema,
  deadLetter: boolean,
  priority: number,
  key: string,
  tenant: string,
  ordered: string,
  parent: string,
  data: {},
  result: {},
  error,
  progress: number,
  progressDetail: {},
  addedAt: number,
  dueAt: number,
  waitingFor,
  expiresAt: number,
  startedAt: number,
  finishedAt: number,
  attemptCount: number,
  clipped: boolean,
});

export const page = objectOf({ jobs: arrayOf(summary), cursor: string });

export const job = objectOf({
  ...summary.properties,
  attempts: arrayOf(objectOf({ startedAt: number, finishedAt: number, error })),
  logs: arrayOf(objectOf({ level: string, time: number, values: arrayOf({}) })),
  droppedLogs: number,
});

const step = objectOf<WireSteps['steps'][number]>({
  kind: stepKind,
  name: string,
  nth: number,
  state: { enum: ['waiting', 'completed', 'failed'] },
  startedAt: number,
  finishedAt: number,
  until: number,
  timedOut: boolean,
  value: {},
  error,
  children: objectOf({ job: string, count: number }),
  clipped: boolean,
});

export const steps = objectOf<WireSteps>({
  steps: arrayOf(step),
  from: number,
  total: number,
  checkpoint: objectOf({ value: {}, at: number }),
  unread: arrayOf(objectOf({ name: string, value: {}, sentAt: number })),
  unreadCount: number,
  clipped: boolean,
});

const holder = objectOf<NonNullable<KeyBacklog['holder']>>({ id: string, name: string, state: state.schema });

export const backlogs = objectOf<Backlogs>({
  tenants: arrayOf(
    objectOf<TenantBacklog>({ tenant: string, jobs: number, exact: boolean, paused: boolean }),
  ),
  keys: arrayOf(
    objectOf<KeyBacklog>({
      queue: string,
      ordered: string,
      connection: string,
      jobs: number,
      exact: boolean,
      holder,
    }),
  ),
  tenantCount: number,
  keyCount: number,
  pausedCount: number,
  partial: objectOf<Backlogs['partial']>({ tenants: boolean, keys: boolean }),
});

export const explanation = objectOf<Explanation>({
  reason: string,
  message: string,
  until: number,
  startsAt: number,
  limit: string,
  key: string,
  ordered: string,
  holder,
  waitingFor,
  tenant: string,
  ahead: number,
  exact: boolean,
});

export const deadGroup = objectOf<DeadGroup>({
  id: string,
  name: string,
  queues: arrayOf(string),
  count: number,
  summary: string,
  error,
  newestId: string,
  firstAt: number,
  lastAt: number,
});

export const schedule = objectOf<WireSchedule>({
  id: string,
  job: string,
  data: {},
  cron: string,
  every: number,
  timezone: string,
  missed: string,
  overlap: string,
  options: some,
  declared: boolean,
  paused: boolean,
  overdue: boolean,
  nextAt: number,
  lastAt: number,
  lastId: string,
});

export const preset = objectOf<WirePreset>({
  name: string,
  job: string,
  data: {},
  options: some,
  description: string,
  enabled: boolean,
});

export const percentiles = {
  ...objectOf({ p50: number, p95: number, p99: number }),
  type: ['object', 'null'],
};

export const figures = objectOf<Figures>({
  waiting: number,
  delayed: number,
  blocked: number,
  running: number,
  dead: number,
  completed: number,
  cancelled: number,
  expired: number,
  failed: number,
  died: number,
  added: number,
  addedPerSecond: number,
  finishedPerSecond: number,
  attempts: number,
  failureRate: number,
  waitTime: percentiles,
  runTime: percentiles,
  oldestAge: number,
  drainTime: { type: ['number', 'null'] },
}).properties;

const stalled = { ...objectOf({ reason: string, message: string }), type: ['object', 'null'] };

export const queues = {
  type: 'object',
  additionalProperties: objectOf({ ...figures, paused: boolean, halted: number, stalled }),
};

const usage = objectOf<Usage>({
  max: number,
  per: number,
  concurrency: number,
  used: number,
  running: number,
  waiting: number,
}).properties;

const keyUsage = objectOf<KeyUsage>({
  key: string,
  ...usage,
  pausedUntil: number,
  paused: boolean,
  probeAt: number,
});

export const limit = objectOf<LimitUsage>({
  name: string,
  kind: { enum: ['limit', 'rate'] },
  connection: string,
  ...usage,
  keys: number,
  paused: boolean,
  pausedKeys: number,
  openBreakers: number,
  busiest: arrayOf(keyUsage),
  halted: arrayOf(keyUsage),
});

export const stats = objectOf({
  time: number,
  ...figures,
  queues,
  threads: objectOf({ total: number, busy: number, replaced: number }),
  pools: arrayOf(some),
  eventLoopDelay: objectOf({ p50: number, p99: number, max: number }),
  limits: arrayOf(limit),
  workers: arrayOf(some),
  alerts: arrayOf(some),
  unreachable: arrayOf(objectOf({ connection: string, message: string })),
});
