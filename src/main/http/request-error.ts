import { ThreadmillError } from '../../shared/errors.js';
import { json, type Reply } from './reply.js';
import type { ErrorBody } from './wire.js';

const STATUSES = {
  INVALID_OPTION: 400,
  INVALID_DATA: 400,
  INVALID_JSON: 400,
  UNKNOWN_JOB: 400,
  UNAUTHORIZED: 401,
  FORBIDDEN: 403,
  READ_ONLY: 403,
  NOT_FOUND: 404,
  RESULT_GONE: 404,
  WRONG_STATE: 409,
  JOB_FINISHED: 409,
  TOO_LARGE: 413,
  QUEUE_FULL: 429,
  UNSUPPORTED: 501,
  MILL_CLOSED: 503,
  STORE_FAILED: 503,
  ADD_UNCERTAIN: 503,
};

type Code = keyof typeof STATUSES;

const HEADERS: Record<number, Record<string, string>> = {
  401: { 'www-authenticate': 'Bearer' },
  429: { 'retry-after': '1' },
};

/** A request that the API itself turns down. */
export class RequestError extends ThreadmillError {
  constructor(
    readonly code: Code,
    message: string,
    readonly field?: string,
  ) {
    super(message);
  }
}

export function notFound(kind: string, id: string): never {
  throw new RequestError('NOT_FOUND', `There is no ${kind} ${JSON.stringify(id)}.`);
}

type Expected = Error & ErrorBody['error'] & { code: Code };

/** Any other error is a fault, whose message is not for the client. */
export const isExpected = (error: unknown): error is Expected =>
  error instanceof ThreadmillError && Object.hasOwn(STATUSES, error.code);

export function errorBody(error: unknown): ErrorBody {
  if (!isExpected(error))
    return { error: { code: 'INTERNAL', message: 'The server failed. Its log says why.' } };
  const { code, message, issues, id } = error;
  return { error: { code, message, field: fieldOf(error), issues, id } };
}

/** The ways in which the mill's checks name an option. */
const OPTION_AT_FAULT =
  /(?:^|option |got |both |either |have |Each of )"(\w+)"|(?:^Unknown|cannot use the) (connection|cron)/;

function fieldOf({ code, message, field, issues }: Expected): string | undefined {
  if (field) return field;
  if (code === 'INVALID_DATA') return issues?.[0]?.path ?? 'data';
  if (code === 'UNKNOWN_JOB') return 'name';
  const named = code === 'INVALID_OPTION' ? OPTION_AT_FAULT.exec(message) : null;
  return named?.[1] ?? named?.[2];
}

export function errorReply(error: unknown): Reply {
  const status = isExpected(error) ? STATUSES[error.code] : 500;
  return json(errorBody(error), status, HEADERS[status]);
}
