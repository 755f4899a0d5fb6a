import type { Cluster, Redis } from 'ioredis';
import { StoreError } from '../../../shared/errors.js';
import { answerWithin, NoAnswerError } from '../deadline.js';
import type { Channel } from '../driver.js';
import { loadPeer } from '../peer.js';
import { KEYS } from './layout.js';
import type { Script } from './script.js';

export type Client = Redis | Cluster;

const PATIENCE = 10_000;

/** The refusals that pass by themselves: start-up, a long script, a failover or a moving slot. */
const PASSING = /^(LOADING|BUSY|READONLY|MASTERDOWN|CLUSTERDOWN|TRYAGAIN|NOREPLICAS)\b/;

const ADVICE: Record<string, string> = {
  MOVED: 'This is a cluster: pass redis({ client: new Cluster(nodes) }) as the connection.',
  OOM: 'Raise maxmemory, or keep fewer finished jobs.',
};

/** Runs scripts and carries hints, on a client of our own or on the user's. */
export class Connection implements Channel {
  readonly label: string;
  /** Channels know neither databases nor a client's `keyPrefix`, so the name holds both. */
  channelName = '';
  readonly #keys: string[];
  #client: Client | undefined;
  #subscriber: Client | undefined;
  /** Why our own client is disconnected. The commands that fail meanwhile do not say. */
  #outage: Error | undefined;

  constructor(
    private readonly source: URL | Client,
    private readonly prefix: string,
  ) {
    this.#keys = KEYS.map((key) => `{${prefix}}:${key}`);
    this.label = source instanceof URL ? `Redis at ${source.host}` : labelOf(source);
  }

  async open(): Promise<void> {
    const client = this.source instanceof URL ? await this.#connect(this.source) : this.source;
    const database = isCluster(client) ? 0 : client.options.db;
    this.channelName = `${client.options.keyPrefix ?? ''}{${this.prefix}}:hints:${database}`;
    this.#client = client;
  }

  close(): void {
    this.#subscriber?.disconnect();
    if (this.source instanceof URL) this.#client?.disconnect();
    this.#client = this.#subscriber = undefined;
  }

  async run<Reply>(script: Script, request: object, texts: readonly string[] = []): Promise<Reply> {
    const client = this.#opened();
    try {
      const head = [script.sha, String(KEYS.length), ...this.#keys, JSON.stringify(request)];
      const reply = client.call('evalsha', head.concat(texts)).catch((error: Error) => {
        if (!error.message.startsWith('NOSCRIPT')) throw error;
        return client.call('eval', head.with(0, script.source).concat(texts));
      });
      return (await answerWithin(PATIENCE + texts.length / 20, reply)) as Reply;
    } catch (error) {
      // A socket whose other end vanished looks open for many minutes.
      const silent = error instanceof NoAnswerError && client.status === 'ready';
      if (silent && this.source instanceof URL) client.disconnect(true);
      throw this.#explain(error as Error);
    }
  }

  send(hint: string): void {
    this.#client?.publish(this.channelName, hint).catch(() => {});
  }

  async listen(listener: (hint: string | undefined) => void): Promise<void> {
    const client = this.#opened();
    const options = { lazyConnect: true, enableOfflineQueue: true };
    const subscriber: Client = isCluster(client) ? client.duplicate([], options) : client.duplicate(options);
    this.#subscriber = subscriber;
    subscriber.on('error', () => {});
    subscriber.on('message', (_channel: string, hint: string) => listener(hint));
    const subscribe = () => answerWithin(PATIENCE, subscriber.subscribe(this.channelName));
    await subscribe().catch((error) => Promise.reject(this.#explain(error)));
    subscriber.on('ready', () =>
      subscribe().then(
        () => listener(undefined),
        () => {},
      ),
    );
  }

  async #connect(url: URL): Promise<Redis> {
    const { Redis } = await loadPeer('ioredis', import('ioredis'));
    const client = new Redis(url.href, {
      // A call fails as soon as its connection does, and its caller decides whether to make it again.
      maxRetriesPerRequest: 0,
      retryStrategy: (tries) => Math.min(tries * 50, 1000),
      reconnectOnError: (error) => error.message.startsWith('READONLY'),
      disconnectTimeout: 100,
    });
    client.on('error', (error: Error & { command?: { name: string } }) => {
      this.#outage = error;
      // ioredis would carry on in database 0.
      if (error.command?.name === 'select') client.disconnect(true);
    });
    client.on('ready', () => {
      this.#outage = undefined;
    });
    return client;
  }

  #opened(): Client {
    if (this.#client) return this.#client;
    throw new StoreError(`The connection to ${this.label} is closed.`, { transient: false });
  }

  /** The error is not kept as `cause`: it holds its command's arguments, which may be a password. */
  #explain(error: Error): StoreError {
    const dropped = error.name === 'MaxRetriesPerRequestError';
    const { name, message, code } = ((dropped && this.#outage) || error) as NodeJS.ErrnoException;
    const cause = dropped && !this.#outage ? 'the connection was lost' : message || code || name;
    const transient = name === 'ReplyError' ? PASSING.test(message) : !(error instanceof RangeError);
    const advice = ADVICE[message.split(' ', 1).join()] ?? '';
    return new StoreError(`${this.label} failed: ${cause.replace(/\.$/, '')}. ${advice}`.trim(), {
      transient,
    });
  }
}

const isCluster = (client: Client): client is Cluster => client.isCluster;

function labelOf(client: Client): string {
  if (isCluster(client)) return 'Redis Cluster';
  const { sentinels, name, path, host, port } = client.options;
  return `Redis at ${(sentinels && name) || path || `${host}:${port}`}`;
}
