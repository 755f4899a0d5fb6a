import {
  aBoolean,
  aName,
  aWholeNumber,
  type Check,
  check,
  isObject,
  listOf,
  refuse,
  shape,
} from '../../shared/checks.js';
import { InvalidOptionError } from '../../shared/errors.js';
import type { Redact } from './presenter.js';

/** Lets a request in with `true`. A `Response`, such as a redirect to a login page, is sent in its place. */
export type Authorize = (request: Request) => boolean | Response | Promise<boolean | Response>;

interface CommonOptions {
  /** Refuses every request that would change something. */
  readOnly?: boolean;
  redact?: Redact;
  /** The host names that it is reached by. Without authentication, only these, localhost and IP addresses are. */
  hosts?: readonly string[];
  /** The most bytes in a request's body. Default: 1 MiB. */
  maxBody?: number;
  /** The path that it is under, if requests still have it in front when they arrive. */
  basePath?: string;
}

export interface HandlerOptions extends CommonOptions {
  /** A bearer token, a function that decides, or `false` if whoever reaches the handler may use it. */
  auth: { token: string } | Authorize | false;
}

export interface ServeOptions extends CommonOptions {
  /** Default: 3000. With 0 the system picks one. */
  port?: number;
  /** Default: `'127.0.0.1'`. Any address that other machines can reach needs a `token`. */
  host?: string;
  /** What requests must send as `Authorization: Bearer`. */
  token?: string;
}

/** The message leaves the value out, since it may be a secret with a slip in it. */
const aToken: Check<string> = (value, what) => {
  if (typeof value === 'string' && /^[!-~]+$/.test(value)) return value;
  throw new InvalidOptionError(`${what} must be text of visible ASCII characters, without spaces.`);
};

const anAuth: Check<HandlerOptions['auth']> = (value, what) => {
  if (value === false || typeof value === 'function') return value as false | Authorize;
  if (isObject(value))
    return { token: aToken(shape({ token: aToken })(value, what).token, `"token" in ${what}`) };
  throw new InvalidOptionError(
    `${what} must say who may use the API: { token }, a function of the request, or false if your app decides.`,
  );
};

const aHost: Check<string> = (value, what) =>
  typeof value === 'string' && /^(?:[\w.-]+|\[[\da-f:]+\])(?::\d+)?$/i.test(value)
    ? new URL(`http://${value}`).hostname
    : refuse(what, "a host name such as 'jobs.example.com'", value);

const aPath = check(
  "a path such as '/admin/jobs'",
  (value): value is string => typeof value === 'string' && /^\/[^?#]*$/.test(value),
);

const common = {
  readOnly: aBoolean,
  redact: (value: unknown, what: string) =>
    (typeof value === 'boolean' || typeof value === 'function'
      ? value
      : listOf(aName)(value, what)) as Redact,
  hosts: listOf(aHost),
  maxBody: aWholeNumber(1),
  basePath: (value: unknown, what: string) => aPath(value, what).replace(/\/$/, ''),
};

const someHandlerOptions = shape({ ...common, auth: anAuth });

export function toHandlerSettings(options: unknown = {}) {
  const { auth, ...given } = someHandlerOptions(options, 'The options of createHandler');
  return {
    readOnly: false,
    maxBody: 2 ** 20,
    basePath: '',
    ...given,
    auth: anAuth(auth, '"auth" in the options of createHandler'),
  };
}

export type HandlerSettings = ReturnType<typeof toHandlerSettings>;

export const someServeOptions = shape({
  ...common,
  port: check(
    'a whole number from 0 to 65535',
    (value): value is number => Number.isInteger(value) && Number(value) >= 0 && Number(value) <= 65_535,
  ),
  host: aName,
  token: aToken,
});
