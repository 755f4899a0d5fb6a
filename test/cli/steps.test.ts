import { expect, test } from 'vitest';
import { suspendedAt } from '../steps/support.js';
import { mainJob, openMill } from '../support/mill.js';
import { project } from './project.js';

const HOSTILE = 'red\u001b[31m\nforged';

const review = mainJob(
  'review',
  async (name, job) => {
    await job.step(`before ${name}`, () => job.log(name) ?? 7n);
    job.progress(40, name);
    await job.checkpoint({ row: 2 });
    const { value } = await job.waitFor(name);
    if (value === 'no') throw new Error('Refused');
    return value;
  },
  { attempts: 1 },
);

async function setUp() {
  const cli = project();
  const mill = await openMill({ connection: `sqlite:${cli.path('jobs.db')}`, jobs: review });
  async function waiting(name = 'verdict') {
    const { id } = await mill.add(review, name);
    await suspendedAt(mill, id, name);
    return id;
  }
  return { ...cli, mill, waiting };
}

test('send takes its value as an argument or from standard input, and says why it could not', async () => {
  const { run, runWith, json, mill, waiting } = await setUp();
  const id = await waiting();
  expect(await json('send', id, 'bare')).toEqual([{ id, name: 'bare', sent: true }]);
  const input = '\uFEFF{\r\n  "by": "Zoë"\r\n}\r\n';
  expect(await runWith({ input }, 'send', id, 'file', '-')).toMatchObject({ code: 0 });
  const refusals = await Promise.all([
    run('send', id, 'verdict', '{by}'),
    runWith({ input: '' }, 'send', id, 'verdict', '-'),
    run('send', 'nobody', 'verdict'),
  ]);
  expect(refusals).toMatchObject(
    ['Not valid JSON', 'held no JSON', 'no record of job "nobody"'].map((words) => ({
      code: 1,
      stderr: expect.stringContaining(words),
    })),
  );
  expect((await mill.steps(id)).unread).toMatchObject([
    { name: 'bare', value: undefined },
    { name: 'file', value: { by: 'Zoë' } },
  ]);
  expect((await run('send', id, 'verdict', '[1]')).stdout).toBe(`Sent event "verdict" to job "${id}".\n`);
  expect(await mill.result(id)).toEqual([1]);
});

test('send refuses a value in place of the name, and remarks on a name that is not awaited', async () => {
  const { run, mill, waiting } = await setUp();
  const id = await waiting();
  expect(await run('send', id, '{"by":"Ada"}')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("The event's name is missing"),
  });
  expect(await run('send', id, 'verdcit', '1')).toMatchObject({
    code: 0,
    stderr: expect.stringContaining('The job waits for the event "verdict".'),
  });
  expect((await mill.steps(id)).unread).toMatchObject([{ name: 'verdcit' }]);
});

test('watch follows a job to its end, and its exit code tells which end that was', async () => {
  const { start, run, mill, waiting } = await setUp();
  const [id, refused, cancelled] = [await waiting(), await waiting(), await waiting()];
  const watching = start('watch', id, '--json');
  expect(await watching.next(() => true)).toMatchObject({
    state: 'delayed',
    job: { waitingFor: [{ kind: 'event', name: 'verdict' }] },
  });
  const result = 'long'.repeat(5000);
  await mill.send(id, 'verdict', result);
  expect((await watching.next(({ state }) => state === 'completed')).job.result).toBe(result);
  expect(await watching.exited).toBe(0);
  expect(watching.entries).toContainEqual({ type: 'progress', percent: 40, detail: 'verdict' });
  expect(watching.entries.find(({ step }) => step).step).toMatchObject({ kind: 'step', value: '7' });

  await mill.send(refused, 'verdict', 'no');
  await mill.cancel(cancelled);
  expect(await Promise.all([refused, cancelled, 'nobody'].map((each) => run('watch', each)))).toMatchObject([
    {
      code: 3,
      stdout: expect.stringMatching(
        / event {5}"verdict" completed in .*: 'no'\n.* dead {6}Error: Refused\n$/s,
      ),
    },
    { code: 4, stdout: expect.stringMatching(/ cancelled\n$/) },
    { code: 1, stderr: expect.stringContaining('No job has the id "nobody"') },
  ]);
});

test("show lists steps, the checkpoint, waits and unread events, and a job's text stays inert", async () => {
  const { run, json, mill, waiting } = await setUp();
  const id = await waiting(HOSTILE);
  await mill.send(id, `other ${HOSTILE}`, HOSTILE);
  await mill.idle();
  await suspendedAt(mill, id, HOSTILE);
  const { stdout: shown } = await run('show', id);
  const name = '"red\\u001b[31m\\nforged"';
  expect(shown).toContain(`waits for the event ${name}.`);
  expect(shown).toContain(`event    ${name} waiting`);
  expect(shown).toMatch(/^Steps\n {2}\S+ step {5}".*" completed in .*: 7n$/m);
  expect(shown).toMatch(/^Checkpoint\n {2}\S+ \{ row: 2 \}$/m);
  expect(shown).toMatch(/^Unread events\n {2}\S+ "other red/m);
  expect(shown).toMatch(/^Progress {2}40% 'red/m);
  expect(await json('show', id)).toMatchObject([
    {
      steps: [{ value: '7' }, { state: 'waiting' }],
      checkpoint: { value: { row: 2 } },
      unread: [{ value: HOSTILE }],
    },
  ]);
  await mill.cancel(id);
  for (const output of [shown, (await run('watch', id)).stdout]) {
    expect(output).not.toContain('\u001b');
    expect(output).not.toMatch(/^forged/m);
  }
});
