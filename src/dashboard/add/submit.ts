import type { Json } from '../../main/http/wire.js';
import { ApiError, call, messageOf } from '../api/request.js';
import { clip } from '../format.js';
import { tell } from '../parts/toast.js';
import { go, linkTo, linkToJob } from '../route.js';

/** The form's fields, by the API's names for them. One that is empty is `undefined`. */
type Entries = Record<string, string | undefined>;

export interface Problem {
  field: string | undefined;
  message: string;
}

const refusal = (field: string, message: string) =>
  new ApiError(400, { code: 'INVALID_OPTION', field, message });

function dataOf(text: string | undefined): Json | undefined {
  try {
    return text && JSON.parse(text, keepingDigits);
  } catch (error) {
    throw error instanceof SyntaxError ? refusal('data', `This is not JSON. ${error.message}`) : error;
  }
}

/** A long id that is pasted as a number would be rounded, and the job would work on another. */
function keepingDigits(key: string, value: Json): Json {
  if (typeof value !== 'number' || Math.abs(value) <= Number.MAX_SAFE_INTEGER) return value;
  throw refusal('data', `The number${key && ` at "${key}"`} is too large to keep exactly. Put it in quotes.`);
}

/** Anything else stays text, and the server says what is wrong with it. */
const numeric = (text?: string) => (text && Number.isFinite(Number(text)) ? Number(text) : text);

/** Adds the job or the schedule, and goes to it. */
export async function submit(entries: Entries): Promise<void> {
  const { name = '', queue, id, key, cron, every, timezone, delay, at, connection } = entries;
  const data = dataOf(entries.data);
  const [priority, attempts] = [entries.priority, entries.attempts].map((text) =>
    text ? Number(text) : undefined,
  );
  const common = { id, queue, priority, attempts, timeout: numeric(entries.timeout) };

  if ('cron' in entries || 'every' in entries) {
    const scheduleId = id ?? name;
    // The API would replace it, which is not what someone who adds a schedule expects.
    if ((await call('GET /api/schedules', {})).schedules.some((each) => each.id === scheduleId))
      throw refusal('id', `There is a schedule "${clip(scheduleId)}" already. Give this one another id.`);
    const options = { ...common, cron, every: numeric(every), timezone };
    await call('POST /api/schedules', { body: { name, data, options } });
    tell('The schedule was added.');
    return go(linkTo('schedules'));
  }
  const options = { ...common, key, connection, delay: numeric(delay), at: at && new Date(at).getTime() };
  go(linkToJob((await call('POST /api/jobs', { body: { name, data, options } })).id));
}

export function problemOf(error: unknown): Problem {
  if (!(error instanceof ApiError)) return { field: undefined, message: messageOf(error) };
  const { code, field, message } = error.detail;
  return { field: code === 'INVALID_DATA' ? 'data' : field, message };
}
