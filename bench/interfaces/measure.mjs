// The process that times every feature on one store with one backlog. It works jobs and serves HTTP too.
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { createMill } from 'threadmill';
import { serve } from 'threadmill/http';
import { FEATURES, small } from './features.mjs';

const { url, backlog, isBroker, filter } = JSON.parse(process.argv[2]);
const [bin, jobs, rules] = ['../../dist/cli.cjs', 'jobs.mjs', 'rules.json'].map((path) =>
  fileURLToPath(new URL(path, import.meta.url)),
);

const mill = await createMill({
  connection: url,
  jobs,
  rules,
  ...(isBroker ? { work: false } : { queues: { default: { concurrency: 1 } }, keep: { dead: Infinity } }),
});
const server = await serve(mill, { port: 0 });

async function send(route, body) {
  const [method, path] = route.split(' ');
  const response = await fetch(`${server.url}/api${path}`, { method, body: JSON.stringify(body) });
  assert.ok(response.ok, `${route} got ${response.status}`);
  return path.endsWith('/watch') ? response.text() : response.json();
}

async function run(args, lines = []) {
  const more = { add: ['--jobs', jobs], emit: ['--jobs', jobs, '--rules', rules] }[args[0]] ?? [];
  // Variables such as NODE_EXTRA_CA_CERTS slow every start of Node.
  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => name.startsWith('AWS_')));
  const done = promisify(execFile)(process.execPath, [bin, ...args, ...more, '--json', '-c', url], { env });
  done.child.stdin.end(lines.map((line) => `${JSON.stringify(line)}\n`).join(''));
  return (await done).stdout.split('\n').slice(0, -1).map(JSON.parse);
}

async function fill(job, count) {
  const ids = [];
  for (let left = count; left > 0; left -= 5000)
    ids.push((await mill.addMany(job, small(Math.min(left, 5000))))[0].id);
  return ids;
}

const scene = {
  mill,
  backlog,
  dead: backlog / 25,
  /** Resolves to the id of a job that has this many steps, and waits for an event. */
  async suspended(steps) {
    const { id } = await mill.add('flow', steps);
    await mill.idle('flows');
    return id;
  },
  /** Brings the dead letters back to their number, and keeps those that are retried next from running. */
  async replenishDead() {
    const { waiting = 0, dead = 0 } = (await mill.stats()).queues.doomed ?? {};
    let left = this.dead - dead;
    if (left === 0) return;
    const died = new Promise((resolve) => {
      const stop = mill.on('dead', () => --left === 0 && resolve(stop()));
    });
    await fill('doomed', left - waiting);
    await mill.resume('doomed');
    await died;
    await mill.pause('doomed');
  },
};

async function setScene() {
  await scene.replenishDead();
  await fill('mail', backlog / 2);
  [scene.middleId] = await fill('mail', backlog / 2);
  const every = '30d';
  await Promise.all(small(100).map((data) => mill.schedule('mail', data, { id: data.to, every })));
}

/** The median, in milliseconds. */
async function time({ name, prepare, expected, thousands }, way, repeats) {
  const times = [];
  while (times.length < repeats) {
    const prepared = await prepare?.(scene);
    const start = performance.now();
    const value = await way(prepared);
    times.push((performance.now() - start) / (thousands?.(scene) ?? 1));
    assert.equal(value, typeof expected === 'function' ? expected(scene) : expected, name);
  }
  return times.sort((a, b) => a - b)[repeats >> 1];
}

if (!isBroker) await setScene();
const clients = { api: mill, http: send, cli: url === 'memory' ? undefined : run };
const figures = {};
for (const feature of FEATURES) {
  if ((isBroker && !feature.onBrokers) || !new RegExp(filter, 'i').test(feature.name)) continue;
  figures[feature.name] = {};
  for (const [face, client] of Object.entries(clients)) {
    if (!client || !feature[face]) continue;
    const repeats = face === 'cli' || isBroker ? 1 : (feature.repeats ?? 7);
    figures[feature.name][face] = await time(feature, (prepared) => feature[face](client, prepared), repeats);
  }
}
await Promise.all([server.close(), mill.close({ timeout: 0 })]);
process.send(figures, () => process.exit());
