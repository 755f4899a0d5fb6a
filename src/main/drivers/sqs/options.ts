import type { SQSClient } from '@aws-sdk/client-sqs';
import { aBoolean, aName, type Checked, check, isObject, shape } from '../../../shared/checks.js';
import { InvalidOptionError } from '../../../shared/errors.js';

/** Which SQS queues are the mill's, and how to reach them. */
export interface SqsOptions {
  /** The queue `mail` is the SQS queue `PREFIX--mail`. Letters, digits, `_` and single `-`; up to 40. */
  prefix: string;
  /** Use FIFO queues. Default: `false`. */
  fifo?: boolean;
  /** Create a queue when it is first used. Default: `true`. */
  create?: boolean;
  /** Default: what the AWS SDK finds, as for the endpoint and the credentials. */
  region?: string;
  endpoint?: string;
  /** Your own `SQSClient`, instead of `region` and `endpoint`. It is left open when the mill closes. */
  client?: { send: unknown; config: unknown };
}

const checks = {
  // With no `--` in a prefix, the queues of one mill are never taken for another's.
  prefix: check(
    'up to 40 letters, digits, "_" and single "-" between them',
    (value): value is string =>
      typeof value === 'string' && value.length <= 40 && /^\w+(?:-\w+)*$/.test(value),
  ),
  fifo: aBoolean,
  create: aBoolean,
  region: aName,
  endpoint: check('an http or https URL', (value): value is string => /^https?:\/\//i.test(String(value))),
  client: check(
    'an SQSClient from the package "@aws-sdk/client-sqs"',
    (value): value is Record<string, unknown> & SQSClient =>
      isObject(value) && typeof value.send === 'function',
  ),
};

export type Settings = Checked<typeof checks> & { prefix: string };

export function toSettings(options: unknown): Settings {
  const { prefix, ...given } = shape(checks)(options, 'The options of sqs()');
  if (!prefix) throw new InvalidOptionError('sqs() needs a "prefix" for the names of its queues.');
  if (given.client && (given.region || given.endpoint)) {
    throw new InvalidOptionError('sqs() got a "client", which has its own "region" and "endpoint".');
  }
  return { ...given, prefix };
}

const FLAGS = new Map([
  ['true', true],
  ['false', false],
]);

export function optionsIn(text: string): unknown {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  // It is not shown, in case it holds a key.
  if (!url?.host || url.username || url.password || url.pathname.length > 1) {
    throw new InvalidOptionError(
      'An SQS connection looks like sqs://PREFIX?region=eu-west-1. Credentials come from the AWS SDK.',
    );
  }
  if (url.searchParams.has('prefix')) {
    throw new InvalidOptionError('The prefix of an SQS connection is its host: sqs://PREFIX.');
  }
  const given = Array.from(url.searchParams, ([key, value]) => [
    key,
    FLAGS.get(value.toLowerCase()) ?? value,
  ]);
  return { ...Object.fromEntries(given), prefix: url.host };
}
