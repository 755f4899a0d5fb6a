import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

export async function freePort() {
  const probe = createServer().listen(0, '127.0.0.1');
  await once(probe, 'listening');
  const { port } = probe.address();
  await once(probe.close(), 'close');
  return port;
}

/**
 * Runs a server in a folder of its own, and resolves once it prints `ready`. `crash` kills it as a power cut
 * would, `restart` crashes it and starts it on the same files, and `stop` also deletes those.
 */
export async function runServer({ program, args, ready }) {
  const folder = mkdtempSync(join(tmpdir(), 'threadmill-server-'));
  let child: ReturnType<typeof spawn>;
  const kill = () => child.kill('SIGKILL');

  async function start() {
    child = spawn(program, args, { cwd: folder, stdio: ['ignore', 'pipe', 'inherit'] });
    let log = '';
    await new Promise((resolve, reject) => {
      child.once('error', reject);
      child.once('exit', () => reject(new Error(`${program} did not start:\n${log.slice(-3000)}`)));
      child.stdout.on('data', (text) => {
        log += text;
        if (log.includes(ready)) resolve(child.stdout.removeAllListeners('data'));
      });
    });
  }

  async function crash() {
    if (kill()) await once(child, 'exit');
  }

  process.once('exit', kill);
  await start();
  return {
    crash,
    signal: (name) => child.kill(name),
    async restart() {
      await crash();
      await start();
    },
    async stop() {
      await crash();
      process.off('exit', kill);
      rmSync(folder, { recursive: true, force: true });
    },
  };
}
