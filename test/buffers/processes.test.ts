import { spawn } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { createMill } from 'threadmill';
import { expect, onTestFinished, test } from 'vitest';

async function share() {
  const dir = mkdtempSync(join(tmpdir(), 'threadmill-'));
  onTestFinished(() => rmSync(dir, { recursive: true }));
  const connection = `sqlite:${dir}/jobs.db`;
  const mill = await createMill({ connection, work: false, lease: '2s' });
  onTestFinished(() => mill.close());
  const consumer = (...args) => {
    const script = join(import.meta.dirname, 'fixtures/consumer.mjs');
    const child = spawn(process.execPath, [script, connection, ...args], { stdio: [0, 'pipe', 2] });
    onTestFinished(() => void child.kill('SIGKILL'));
    return { child, lines: createInterface(child.stdout)[Symbol.asyncIterator]() };
  };
  return { buffer: mill.buffer('items'), consumer };
}

test('processes that poll one buffer each get items of their own, in order', async () => {
  const { buffer, consumer } = await share();
  const consumers = [consumer(), consumer()];
  for (const { lines } of consumers) await lines.next();
  const numbers = Array.from({ length: 100 }, (_, n) => n);
  await buffer.push(...numbers, null, null);
  const all: number[] = [];
  for (const { lines } of consumers) {
    const own: number[] = [];
    for await (const line of lines) own.push(Number(line));
    expect(own).toEqual(own.toSorted((a, b) => a - b));
    all.push(...own);
  }
  expect(all.sort((a, b) => a - b)).toEqual(numbers);
});

test('a consumer keeps its items past the lease while it lives, and they return when it is killed', async () => {
  const { buffer, consumer } = await share();
  await buffer.push(1, 2, 3);
  const { child, lines } = consumer('3');
  expect((await lines.next()).value).toBe('1,2,3');
  expect(await buffer.poll('4s')).toBeUndefined();
  child.kill('SIGKILL');
  expect([await buffer.poll('30s'), ...(await buffer.take(9))]).toEqual([1, 2, 3]);
});
