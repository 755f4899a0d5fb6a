import { expect, test } from 'vitest';
import { append, isDead, listIn, loadLaneCode, MEMORY, shift } from './slot-model-code.ts';
import { search } from './slot-model-search.ts';

/** Too long for a pipe, and so is its result. */
const LARGE = 'a text that goes by port';

/** What the main thread does to a lane. It then waits until every job is accounted for. */
const SCRIPTS = {
  'two jobs are recalled': ({ hand, jobs }) => {
    hand('a', 'b');
    jobs.recall();
  },
  'the first of two jobs is taken back': ({ hand, revoke }) => {
    const [first] = hand('a', 'b');
    revoke(first);
  },
  'a job goes by port, behind one that is taken back': ({ hand, revoke }) => {
    const [first] = hand(`${LARGE} too`, LARGE);
    revoke(first);
  },
};

/** The thread's side. Each job notes its data, and returns it in capitals. */
const laneSide =
  ({ Lane, Runner: { pack, unpack }, Slots }) =>
  () => {
    const slots = new Slots(MEMORY);
    const lane = new Lane({ port: { on() {} } }, slots, (message) => {
      append('to main', message);
      slots.didPost();
    });
    const runner = { pack, unpack, run: (data) => append('ran', data) ?? data.toUpperCase() };
    Object.assign(lane.handlers, {
      knows: () => true,
      nameOf: () => 'job',
      readyFor: () => runner,
      plugins: { current: {} },
    });
    // With jobs that are synchronous it never awaits, and its promise carries only the pause of the search.
    lane.work().catch(() => {});
  };

/** The main thread's side. It returns the jobs, each with what it was told became of it. */
const mainSide =
  ({ HandedJobs, Slots }, script) =>
  () => {
    const slots = new Slots();
    const handed = [];
    const readMessage = () => {
      const message = shift('to main');
      if (!message) return false;
      slots.didRead();
      jobs.receive(message);
      return true;
    };
    const thread = {
      slots,
      post: (message) => append('to lane', message),
      catchUp() {
        for (let left = slots.unread; left > 0 && readMessage(); left--);
      },
    };
    const jobs = new HandedJobs(thread, {
      started() {},
      ended: (task, _startedAt, _endedAt, outcome) => task.fates.push(`ended with ${outcome}`),
      returned: ({ fates }) => fates.push('recalled'),
    });

    function hand(...texts) {
      const tasks = texts.map((text) => {
        const job = { data: JSON.stringify(text), queue: 'default', serial: 1, attempts: 0 };
        return { text, job, data: job.data, handler: { index: 0 }, policy: {}, cost: 1, fates: [] };
      });
      for (const task of tasks) jobs.add(task, 0);
      jobs.knock(0);
      handed.push(...tasks);
      return tasks;
    }

    const revoke = (task) => jobs.takeBack((each) => each === task).length > 0 && task.fates.push('revoked');

    /** Collects at each ring. Returns false if the thread has died. */
    let heard = 0;
    function waitUntil(holds) {
      while (!holds()) {
        slots.rings.block(heard, Infinity);
        if (isDead()) return false;
        heard = slots.rings.count;
        jobs.collect();
      }
      return true;
    }

    script({ jobs, hand, revoke, waitUntil });
    if (!waitUntil(() => jobs.depth === 0)) {
      while (readMessage());
      for (const { fates } of jobs.strand(() => true)) fates.push('stranded');
    }
    return handed;
  };

function judge(memory, handed) {
  if (handed instanceof Error) return `the main thread threw ${handed.stack}`;
  if (!handed) return 'both sides wait for good';
  const ran = listIn(memory, 'ran');
  const inOrder = handed.map(({ text }) => text).filter((text) => ran.includes(text));
  if (String(ran) !== String(inOrder)) return `the thread ran ${ran}`;
  for (const [index, { text, fates }] of handed.entries()) {
    const [fate] = fates;
    const laterRan = handed.slice(index + 1).some((later) => ran.includes(later.text));
    if (fates.length !== 1) return `${text} has ${fates.length} fates: ${fates}`;
    if (fate === 'recalled' && laterRan) return `${text} was recalled, and overtaken`;
    if (fate === 'stranded' && laterRan) return `${text} is blamed for a death that came after it`;
    if ((fate === 'recalled' || fate === 'revoked') && ran.includes(text))
      return `${text} was taken back, and ran`;
    if (fate.startsWith('ended') && !(ran.includes(text) && fate === `ended with "${text.toUpperCase()}"`))
      return `${text} ${fate}, which is not its result`;
  }
  if (handed.filter(({ fates }) => fates[0] === 'stranded').length > 1)
    return 'two jobs are blamed for one death';
}

const explore = (code, script) =>
  search({ main: mainSide(code, script), lane: laneSide(code), mortal: true, judge });

const code = await loadLaneCode();

test.each(Object.entries(SCRIPTS))(
  'however the threads interleave, and whenever one dies: %s',
  (_, script) => {
    const { complaint, path, endings } = explore(code, script);
    expect(complaint, path.join('\n')).toBeUndefined();
    expect(endings).toBeGreaterThan(100);
  },
);

test('however the threads interleave, a slot and a pipe can be used again after a take-back', async () => {
  const oneSlot = await loadLaneCode({ file: 'slots.ts', from: 'const SLOTS = 2', to: 'const SLOTS = 1' });
  const { complaint, path } = explore(oneSlot, ({ hand, revoke, waitUntil, jobs }) => {
    revoke(hand('a')[0]);
    for (const text of ['b', 'c']) if (waitUntil(() => jobs.depth === 0)) revoke(hand(text)[0]);
  });
  expect(complaint, path.join('\n')).toBeUndefined();
});

test.each([
  {
    flaw: 'a take-back without compare-and-swap',
    file: 'handed-jobs.ts',
    from: 'if (this.isolate.slots.leaveQueue(position, Status.Revoked) !== Status.Queued) continue;',
    to: `if (this.isolate.slots.status(position) !== Status.Queued) continue;
      this.isolate.slots.setStatus(position, Status.Revoked);`,
    found: /was taken back, and ran/,
  },
  {
    flaw: 'a recall from the front',
    file: 'handed-jobs.ts',
    from: 'let position = this.#tail - 1; position >= this.#head + keep; position--',
    to: 'let position = this.#head + keep; position < this.#tail; position++',
    found: /overtaken/,
  },
  {
    flaw: 'a job that is queued before it is written',
    file: 'handed-jobs.ts',
    from: /(const label =.*?)(slots.setStatus\(position, Status.Queued\);)/s,
    to: '$2 $1',
    found: /is not its result|the thread ran|wait for good/,
  },
  {
    flaw: 'a result that is read before the port is',
    file: 'handed-jobs.ts',
    from: 'this.isolate.catchUp();',
    to: '',
    found: /is not its result/,
  },
  {
    flaw: 'a thread that counts knocks after it has looked',
    file: 'lane.ts',
    from: 'slots.knocks.block(knocks,',
    to: 'slots.knocks.block(slots.knocks.count,',
    found: /wait for good/,
  },
])('the search finds $flaw', async ({ found, ...patch }) => {
  const flawed = await loadLaneCode(patch);
  let complaint: string | undefined;
  for (const script of Object.values(SCRIPTS)) complaint ??= explore(flawed, script).complaint;
  expect(complaint).toMatch(found);
});
