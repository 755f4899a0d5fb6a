import { Alarm, now, queueMicrotask } from '../../../shared/clock.js';
import { StoreError } from '../../../shared/errors.js';
import { Calls, type Check } from '../calls.js';
import { NoAnswerError } from '../deadline.js';
import type { Channel, Receipt } from '../driver.js';
import { type Client, copyOf, createClient, isCluster, labelOf, reconnect, whenUsable } from './client.js';
import { MIGRATION } from './migration.js';
import { type Answer, type Script, script } from './script.js';
import { Subscriber } from './subscriber.js';

const PATIENCE = 10_000;

/** A large call gets a millisecond more for this many characters. */
const SLOWEST = 5000;

/** A larger call is more likely to be still on its way, and would clog the new connection too. */
const LARGEST_RESENT = 2 ** 24;

/** Every script checks the format and looks for lost data. This one does nothing else. */
export const CHECK = script('reads', '');
const CHECK_EVERY = 5000;

/** The refusals that pass by themselves: start-up, a long script, a failover or a moving slot. */
const PASSING = /^(LOADING|BUSY|READONLY|MASTERDOWN|CLUSTERDOWN|TRYAGAIN|NOREPLICAS)\b/;

/** The refusals of a server that a failover has made a replica. */
const DEMOTED = /^(READONLY|MASTERDOWN)\b/;

const ADVICE: Record<string, string> = {
  MOVED: 'This is a cluster: pass redis({ client: new Cluster(nodes) }) as the connection.',
  NEWFORMAT: 'Upgrade threadmill.',
  NOTIME:
    "Scripts must be able to read the server's clock. An ACL needs +time. " +
    'ElastiCache Serverless is not supported: use a node-based cache.',
  OOM: 'Raise maxmemory, work off the backlog, or remove dead letters, which keep.deadBytes can bound.',
};

/** A command that is awaited. */
interface Sent {
  /** The latest first. */
  readonly clients: [Client, ...Client[]];
  /** Only for a script that may reach the server twice: sends it on a second client. The first answer counts. */
  resend?: (client: Client) => void;
}

/** Runs scripts and carries hints, on a client of our own or on the user's. */
export class RedisConnection implements Channel {
  readonly label: string;
  /** Channels know neither databases nor a client's `keyPrefix`, so the name holds both. */
  channelName = '';
  readonly calls = new Calls((check) => this.#replaceIfSilent(check));
  readonly #sent = new Set<Sent>();
  /** Clients of our own that were replaced, and may still have an answer to give. */
  readonly #retired = new Set<Client>();
  readonly #heads = new Map<Script, string[]>();
  /** The stamps that the server has shown, and that no later script has found there yet. See lua/stamps.ts. */
  readonly #stamps = new Set<string>();
  readonly #nextCheck = new Alarm(() => void this.#check());
  #client: Client | undefined;
  #subscriber: Subscriber | undefined;
  #report: ((error: Error) => void) | undefined;
  /** Why our own client is disconnected. The commands that fail meanwhile do not say. */
  #outage: Error | undefined;

  constructor(
    private readonly source: URL | Client,
    private readonly prefix: string,
  ) {
    this.label = labelOf(source);
  }

  async open(report?: (error: Error) => void): Promise<void> {
    const client =
      this.source instanceof URL ? this.#explaining(await createClient(this.source)) : this.source;
    const database = isCluster(client) ? 0 : client.options.db;
    this.channelName = `${client.options.keyPrefix ?? ''}{${this.prefix}}:hints:${database}`;
    this.#client = client;
    this.#report = report;
    await this.#call(whenUsable);
    this.#nextCheck.ringBy(now() + CHECK_EVERY);
  }

  close(): void {
    this.#nextCheck.clear();
    this.#subscriber?.stop();
    this.calls.abandon(this.#closed());
    if (this.#client !== this.source) this.#client?.disconnect();
    for (const client of this.#retired) client.disconnect();
    this.#retired.clear();
    this.#sent.clear();
    this.#client = this.#subscriber = undefined;
    this.#stamps.clear();
  }

  async run<Reply>(script: Script, request: object, texts: readonly string[] = []): Promise<Reply> {
    const { source, repeatable } = script;
    const stamps = [...this.#stamps];
    const isSafeTwice = repeatable || Boolean((request as { receipt?: Receipt }).receipt);
    const size = texts.reduce((sum, text) => sum + text.length, 0);
    const mayResend = isSafeTwice && size <= LARGEST_RESENT;
    const answer = await this.#call(
      (client) => {
        const args = this.#headOf(script).concat(JSON.stringify(request), texts, stamps.join());
        const send = () =>
          client.call('evalsha', args).catch((error: Error) => {
            if (!error.message.startsWith('NOSCRIPT')) throw error;
            return client.call('eval', args.with(0, source));
          });
        return send().catch((error: Error) => {
          if (!error.message.startsWith('OLDFORMAT')) throw error;
          return client.call('eval', [MIGRATION.source, ...this.#declare(MIGRATION.keys)]).then(send);
        });
      },
      texts.length / 20 + size / SLOWEST,
      mayResend,
    );
    const [reply, latest, missing] = answer as Answer<Reply>;
    // Calls that overlap miss the same stamp, and only the first of them still finds it here.
    if (missing && this.#stamps.has(missing)) this.#report?.(this.#loss());
    for (const stamp of stamps) this.#stamps.delete(stamp);
    if (latest) this.#stamps.add(latest);
    return reply;
  }

  /** Makes the commands of this turn leave in one write. */
  cork(): void {
    const client = this.#client;
    if (client?.status !== 'ready' || isCluster(client)) return;
    const { stream } = client;
    stream.cork();
    queueMicrotask(() => stream.uncork());
  }

  /** The fields of INFO on the server that holds our keys, or none if it refuses to tell. */
  info(): Promise<Partial<Record<string, string>>> {
    return this.#call(async (client) => {
      // Redis Cloud refuses INFO in a script. On a cluster, a pipeline goes to the node of its keys.
      const replies = await client.pipeline().exists(`{${this.prefix}}:meta`).info().exec();
      const [error, text] = replies?.[1] ?? [];
      if (error && error.name !== 'ReplyError') throw error;
      const fields = String(text ?? '').matchAll(/^(\w+):(.*)$/gm);
      return Object.fromEntries(Array.from(fields, ([, name, value]) => [name, value]));
    });
  }

  send(hint: string): void {
    this.#client?.publish(this.channelName, hint).catch(() => {});
  }

  async listen(listener: (hint: string | undefined) => void): Promise<void> {
    this.#subscriber = new Subscriber(
      () => this.#opened(),
      this.channelName,
      PATIENCE,
      (hint) => {
        // The server that has come back may have less than it had.
        if (hint === undefined) this.#nextCheck.ringBy(now());
        listener(hint);
      },
    );
    await this.#subscriber.start();
  }

  /** The arguments with which every call of a script starts. */
  #headOf(script: Script): string[] {
    const head = this.#heads.get(script) ?? [script.sha, ...this.#declare(script.keys)];
    this.#heads.set(script, head);
    return head;
  }

  #declare(keys: readonly string[]): string[] {
    return [String(keys.length), ...keys.map((key) => `{${this.prefix}}:${key}`)];
  }

  async #check(): Promise<void> {
    // A server that is away is reported by the calls that need it.
    if (this.#stamps.size > 0 && this.#client?.status === 'ready') await this.run(CHECK, {}).catch(() => {});
    if (this.#client) this.#nextCheck.ringBy(now() + CHECK_EVERY);
  }

  async #call<T>(work: (client: Client) => Promise<T>, extraTime = 0, repeatable = false): Promise<T> {
    const sent: Sent = { clients: [this.#opened()] };
    const { clients } = sent;
    this.#sent.add(sent);
    try {
      const answer = new Promise<T>((resolve, reject) => {
        const send = (client: Client) =>
          work(client).then(resolve, (error) => clients[0] === client && reject(error));
        if (repeatable) sent.resend = (client) => clients.unshift(client) && send(client);
        void send(clients[0]);
      });
      return await this.calls.within(PATIENCE + extraTime, answer);
    } catch (error) {
      if (error instanceof StoreError) throw error;
      // A socket whose other end vanished looks open for many minutes.
      const silent = error instanceof NoAnswerError && clients[0] !== this.source;
      const demoted = DEMOTED.test((error as Error).message);
      const current = clients[0] === this.#client;
      if ((silent || demoted) && current && reconnect(clients[0])) this.#subscriber?.reconnect();
      throw this.#explain(error as Error);
    } finally {
      this.#sent.delete(sent);
      if (this.#retired.size > 0) this.#dropRetired();
    }
  }

  /**
   * Redis answers in order and one caller at a time. So if a new connection gets its answer while an older command
   * has none, the old connection is silent or clogged, and the new one takes over. Calls that cannot be repeated
   * go on waiting, and the user's client is left as it is.
   */
  async #replaceIfSilent({ signal, grace, rescuing }: Check): Promise<void> {
    const old = this.#opened();
    const waiting = [...this.#sent].filter(({ clients }) => clients[0] === old);
    // A client that knows of its trouble reconnects by itself.
    if (waiting.length === 0 || old.status !== 'ready') return;
    const received = () => (isCluster(old) ? 0 : old.stream.bytesRead);
    const before = received();
    const fresh = this.source instanceof URL ? this.#explaining(copyOf(old)) : copyOf(old);
    signal.addEventListener('abort', () => fresh === this.#client || fresh.disconnect());
    // On a cluster, the key leads to our node.
    await fresh.exists(`{${this.prefix}}:meta`);
    await grace();
    if (this.#client !== old || received() !== before || !waiting.some((each) => this.#sent.has(each)))
      return;
    rescuing();
    this.#client = fresh;
    if (old !== this.source) this.#retired.add(old);
    // The copy of a cluster would keep the process alive.
    else if (isCluster(old)) old.once('end', () => this.#client?.disconnect());
    for (const { clients, resend } of this.#sent) if (clients.length === 1) resend?.(fresh);
    this.#dropRetired();
    this.#subscriber?.reconnect();
  }

  #dropRetired(): void {
    const inUse = new Set([...this.#sent].flatMap(({ clients }) => clients));
    for (const client of this.#retired)
      if (!inUse.has(client) && this.#retired.delete(client)) client.disconnect();
  }

  /** Notes why a client that was made from the URL is disconnected. */
  #explaining(client: Client): Client {
    client.on('error', (error: Error & { command?: { name: string } }) => {
      this.#outage = error;
      // ioredis would carry on in database 0.
      if (error.command?.name === 'select') client.disconnect(true);
    });
    client.on('ready', () => {
      // After a failed SELECT it is ready for a moment, though it has hung up.
      if (isCluster(client) || client.stream.writable) this.#outage = undefined;
    });
    return client;
  }

  #opened(): Client {
    if (this.#client) return this.#client;
    throw this.#closed();
  }

  #closed(): StoreError {
    return new StoreError(`The connection to ${this.label} is closed.`, { transient: false });
  }

  #loss(): StoreError {
    return new StoreError(
      `${this.label} has lost data that it had accepted: it was flushed, restarted without it, or failed over to ` +
        'a replica that lacked it. Jobs may be gone or run again, so check what needs adding again. ' +
        'The mill goes on with what is left.',
      { transient: false },
    );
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
