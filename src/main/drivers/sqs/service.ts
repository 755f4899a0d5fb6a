import type * as Sdk from '@aws-sdk/client-sqs';
import { StoreError } from '../../../shared/errors.js';
import { answerWithin } from '../deadline.js';
import { loadPeer } from '../peer.js';
import type { Settings } from './options.js';

/** The longest poll and ten seconds. */
const PATIENCE = 30_000;

/** The longest that SQS keeps a message, in seconds. Its default is four days. */
const RETENTION = 14 * 86_400;

/** Stands for the queue of dead letters wherever a queue is named. No queue of a mill has this name. */
export const DEAD = '';

type Failure = Error & { code?: string; $fault?: string };

const isPassing = ({ name, $fault }: Failure): boolean =>
  /throttl|OverLimit/i.test(name) || ($fault !== 'client' && !/Credentials/.test(name));

/** SQS through the SDK: its client, the addresses of queues, and its failures in threadmill's terms. */
export class Service {
  readonly label: string;
  #opened: { sdk: typeof Sdk; client: Sdk.SQSClient } | undefined;
  readonly #urls = new Map<string, Promise<string>>();

  constructor(private readonly settings: Settings) {
    this.label = `SQS (${settings.prefix})`;
  }

  async open(): Promise<void> {
    const { region, endpoint, client } = this.settings;
    const sdk = await loadPeer('@aws-sdk/client-sqs', import('@aws-sdk/client-sqs'));
    // Each long poll holds a socket, and with the SDK's fifty they would keep other requests waiting.
    const agent = { maxSockets: Infinity };
    const requestHandler = { httpAgent: agent, httpsAgent: agent };
    this.#opened = { sdk, client: client ?? new sdk.SQSClient({ region, endpoint, requestHandler }) };
    // Wrong credentials show now, and not with the first job.
    await this.urlOf(DEAD).catch((error) => {
      this.close();
      throw error;
    });
  }

  close(): void {
    if (!this.settings.client) this.#opened?.client.destroy();
    this.#opened = undefined;
  }

  async call<Output>(request: (client: Sdk.SQSClient, sdk: typeof Sdk) => Promise<Output>): Promise<Output> {
    if (!this.#opened) throw new StoreError(`${this.label} is not open.`, { transient: false });
    try {
      return await answerWithin(PATIENCE, request(this.#opened.client, this.#opened.sdk));
    } catch (thrown) {
      const cause = thrown as Failure;
      // It was deleted, and the next call looks for it or creates it again.
      const gone = cause.name === 'QueueDoesNotExist';
      if (gone) this.#urls.clear();
      const transient = gone ? this.settings.create !== false : isPassing(cause);
      throw new StoreError(`${this.label} failed: ${cause.message || cause.code}`, { cause, transient });
    }
  }

  isFifo(queue: string): boolean {
    return this.settings.fifo === true && queue !== DEAD;
  }

  urlOf(queue: string): Promise<string> {
    const known = this.#urls.get(queue);
    if (known) return known;
    const finding = this.#find(queue);
    this.#urls.set(queue, finding);
    finding.catch(() => this.#urls.delete(queue));
    return finding;
  }

  async queues(): Promise<string[]> {
    const QueueNamePrefix = `${this.settings.prefix}--`;
    const names: string[] = [];
    let NextToken: string | undefined;
    do {
      const page = await this.call((client, sdk) =>
        client.send(new sdk.ListQueuesCommand({ QueueNamePrefix, MaxResults: 1000, NextToken })),
      );
      for (const url of page.QueueUrls ?? []) names.push(url.slice(url.lastIndexOf('/') + 1));
      NextToken = page.NextToken;
    } while (NextToken);
    return names
      .map((name) => name.slice(QueueNamePrefix.length).replace(/\.fifo$/, ''))
      .filter((queue, index) => queue && this.#nameOf(queue) === names[index]);
  }

  #nameOf(queue: string): string {
    const { prefix } = this.settings;
    return queue === DEAD
      ? `${prefix}-dead-letters`
      : `${prefix}--${queue}${this.isFifo(queue) ? '.fifo' : ''}`;
  }

  async #find(queue: string): Promise<string> {
    const QueueName = this.#nameOf(queue);
    const Attributes = {
      MessageRetentionPeriod: `${RETENTION}`,
      ...(this.isFifo(queue) && { FifoQueue: 'true' }),
    };
    const { QueueUrl } = await this.call(async (client, sdk) => {
      try {
        return await client.send(new sdk.GetQueueUrlCommand({ QueueName }));
      } catch (error) {
        if ((error as Error).name !== 'QueueDoesNotExist') throw error;
        if (this.settings.create === false) return { QueueUrl: undefined };
        return client.send(new sdk.CreateQueueCommand({ QueueName, Attributes }));
      }
    });
    if (QueueUrl) return QueueUrl;
    throw new StoreError(`${this.label} has no queue "${QueueName}". Create it, or leave out create=false.`, {
      transient: false,
    });
  }
}
