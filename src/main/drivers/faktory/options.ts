import type { ConnectionOptions } from 'node:tls';
import { anObject, refuse, shape } from '../../../shared/checks.js';
import { type Duration, toMilliseconds } from '../../../shared/duration.js';
import { InvalidOptionError } from '../../../shared/errors.js';

/** Where Faktory is. */
export interface FaktoryOptions {
  /** `faktory://:password@host:7419`, or `faktory+tls://`. Faktory's own `tcp://` and `tcp+tls://` will do. */
  url: string;
  /** Options for `tls.connect`, such as `ca`. They turn TLS on. */
  tls?: ConnectionOptions;
  /** How often a worker tells Faktory that it is alive, and hears whether to stop. Default: `'15s'`. */
  beatEvery?: Duration;
}

export interface Settings {
  readonly label: string;
  readonly host: string;
  readonly port: number;
  readonly password: string;
  readonly tls: ConnectionOptions | undefined;
  readonly beatEvery: number;
}

function anAddress(value: unknown, what: string) {
  try {
    const url = new URL(value as string);
    const [, secure] = /^(?:faktory|tcp)(\+tls)?:$/.exec(url.protocol) as RegExpExecArray;
    if (url.host && url.pathname.length <= 1 && !url.search && !url.hash) {
      const host = url.hostname.replace(/^\[|\]$/g, '');
      return { host, port: Number(url.port || 7419), password: decodeURIComponent(url.password), secure };
    }
  } catch {
    // The message below says it all, and unlike this error it does not show the password.
  }
  throw new InvalidOptionError(
    `${what} must look like faktory://:password@host:7419, with the password percent-encoded.`,
  );
}

const readOptions = shape({
  url: anAddress,
  tls: anObject,
  beatEvery(value, what) {
    const every = toMilliseconds(value, what);
    return every > 0 && every <= 45_000 ? every : refuse(what, 'above 0 and at most 45 s', value);
  },
});

export function toSettings(options: unknown): Settings {
  const { url, tls, beatEvery = 15_000 } = readOptions(options, 'The options of faktory()');
  if (!url) throw new InvalidOptionError('faktory() needs a "url".');
  const { secure, ...address } = url;
  return {
    ...address,
    label: `Faktory at ${url.host}:${url.port}`,
    tls: tls ?? (secure ? {} : undefined),
    beatEvery,
  };
}
