import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { Readable } from 'node:stream';
import { expect, onTestFinished, test } from 'vitest';

const PAGES = 16;

/** Starts the example. `stop` ends it as Ctrl-C does, and resolves to what it and its workers printed. */
async function start() {
  const example = spawn(process.execPath, ['examples/documents/index.mjs']);
  const closed = once(example, 'close');
  const printed = { stdout: '', stderr: '' };
  const stop = async () => {
    example.kill('SIGINT');
    const [code] = await closed;
    return { code, ...printed };
  };
  onTestFinished(stop);
  const url = await new Promise((resolve, reject) => {
    example.stderr.on('data', (text) => (printed.stderr += text));
    example.stdout.on('data', (text) => {
      printed.stdout += text;
      const [address] = /http:[^,]+(?=,)/.exec(printed.stdout) ?? [];
      if (address) resolve(address);
    });
    closed.then(() => reject(new Error(printed.stderr)));
  });
  return { url, stop };
}

async function* eventsOf(url) {
  for await (const line of createInterface(Readable.fromWeb((await fetch(url)).body)))
    if (line.startsWith('data:')) yield JSON.parse(line.slice('data:'.length));
}

test('documents: a worker that is killed midway is followed by one that repeats no stored step', async () => {
  const { url, stop } = await start();
  const api = `${url}/mill/api/jobs`;
  const post = (path, body) => fetch(`${api}${path}`, { method: 'POST', body: JSON.stringify(body) });
  expect(await (await fetch(url)).text()).toContain('/watch');

  const { id } = await (await post('', { name: 'publish', data: 'three more words\n'.repeat(PAGES) })).json();
  const storedBeforeKill = [];
  const events = [];
  for await (const event of eventsOf(`${api}/${id}/watch`)) {
    events.push(event);
    const { kind, name, state } = event.step ?? {};
    if (kind === 'children' && state === 'completed' && storedBeforeKill.length === 0) {
      const { steps } = await (await fetch(`${api}/${id}/steps`)).json();
      storedBeforeKill.push(...steps.filter((step) => step.state === 'completed').map((step) => step.name));
      await fetch(`${url}/worker`, { method: 'DELETE' });
    }
    if (name === 'verdict' && state === 'waiting')
      await post(`/${id}/events`, { name: 'verdict', value: { approved: true } });
  }
  expect(events.at(-1)).toMatchObject({
    state: 'completed',
    job: { result: `published ${3 * PAGES} words` },
  });
  expect(events.findLast(({ type }) => type === 'progress').percent).toBe(100);

  const { jobs: children } = await (await fetch(`${api}?parent=${id}`)).json();
  const { code, stdout, stderr } = await stop();
  expect([code, stderr]).toEqual([0, '']);
  const [, killed] = /^worker (\d+) ended with SIGKILL$/m.exec(stdout);
  const [before, after] = stdout.split(`worker ${killed} ended`);

  // Each page has one child, and two processes shared them.
  const readBy = new Map(children.map(({ data, result }) => [data.number, result.worker]));
  expect([children.length, readBy.size, new Set(readBy.values()).size]).toEqual([PAGES, PAGES, 2]);
  const readFirst = [...readBy.keys()].filter((page) => readBy.get(page) === Number(killed));
  expect(['split', ...readFirst.map((page) => `page ${page}`)]).toEqual(
    expect.arrayContaining(storedBeforeKill),
  );

  // The second worker did what was left, once, and nothing else.
  const work = (text) =>
    [...text.matchAll(/^worker \d+ (splits|reads page \d+|publishes)/gm)].map(([, did]) => did);
  const left = [...readBy.keys()]
    .filter((page) => !readFirst.includes(page))
    .map((page) => `reads page ${page}`);
  expect(work(after).sort()).toEqual([...left, 'publishes'].sort());
  expect(work(before)).toEqual([...new Set(work(before))]);
  expect(work(before)).toContain('splits');
}, 120_000);
