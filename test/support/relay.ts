import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { onTestFinished } from 'vitest';

/** A relay that ends with the test. */
export async function startRelay(target) {
  const relay = await openRelay(target);
  onTestFinished(relay.close);
  return relay;
}

/** A link to the server at `target` that can be made slow or broken. `url` is `target` with the relay's port. */
export async function openRelay(target) {
  const url = new URL(target);
  const { hostname: host, port } = url;
  const links = new Set<{ silent: boolean; destroy(): void }>();
  const losses = new Set<{ text: string; how: 'cut' | 'swallow'; done(): void }>();
  const relay = {
    url: '',
    /** Milliseconds that a round trip takes. */
    roundTrip: 0,
    /** Whether new connections, too, swallow what they are sent. */
    silent: false,
    /** Makes the open connections swallow everything, as when a firewall forgets them. */
    silenceOpen() {
      for (const link of links) link.silent = true;
    },
    /** The next request that holds `text` reaches the server, but its reply does not come back. Resolves at that reply. */
    loseReplyTo: (text, how) => new Promise<void>((done) => losses.add({ text, how, done })),
    /** Resets the open connections. */
    cut() {
      for (const link of links) link.destroy();
    },
    close() {
      server.close();
      relay.cut();
    },
  };

  const server = createServer({ noDelay: true, allowHalfOpen: true }, (near) => {
    const far = connect({ host, port: Number(port), noDelay: true, allowHalfOpen: true });
    const link = {
      silent: false,
      destroy() {
        links.delete(link);
        near.destroy();
        far.destroy();
      },
    };
    links.add(link);
    near.on('data', (bytes) => {
      for (const loss of losses) {
        if (!bytes.includes(loss.text)) continue;
        losses.delete(loss);
        far.prependOnceListener('data', () => {
          link.silent = true;
          if (loss.how === 'cut') link.destroy();
          loss.done();
        });
      }
    });
    for (const [from, to] of [
      [near, far],
      [far, near],
    ]) {
      // Bytes stay in order when the round trip shortens.
      let passed = Promise.resolve();
      const pass = (deliver) => {
        if (relay.silent || link.silent) return;
        passed = Promise.all([passed, relay.roundTrip > 0 && sleep(relay.roundTrip / 2)]).then(
          () => void deliver(),
        );
      };
      from.on('data', (bytes) => pass(() => to.write(bytes)));
      from.on('end', () => pass(() => to.end()));
      from.on('error', () => pass(link.destroy));
    }
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  url.port = String(server.address().port);
  relay.url = url.href;
  return relay;
}
