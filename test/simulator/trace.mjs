import { inspect } from 'node:util';
import { EPOCH } from './machine/loop.mjs';
import { nameOf as titleOf } from './steps.mjs';

const stacks = new WeakMap();

/**
 * The mill stores the stacks of errors, and their text depends on who runs the simulator and from where. So they
 * are left out, and with `keep` are kept aside for `describeError`. Returns a function that undoes this.
 */
export function withoutStacks(keep) {
  const { stackTraceLimit, prepareStackTrace } = Error;
  Error.stackTraceLimit = keep ? 8 : 0;
  Error.prepareStackTrace = (error, sites) => {
    stacks.set(error, sites.map((site) => `\n    at ${site}`).join(''));
    return `${error.name}: ${error.message}`;
  };
  return () => Object.assign(Error, { stackTraceLimit, prepareStackTrace });
}

export const describeError = (error) => `${error?.stack ?? error}${stacks.get(Object(error)) ?? ''}`;

export const brief = (value) =>
  inspect(value, {
    breakLength: Infinity,
    compact: true,
    depth: 6,
    maxStringLength: 200,
    maxArrayLength: 20,
  });

/** Writes a line of the trace for all that happens in a world. */
export function narrate(world) {
  const { ledger } = world;
  const nameOf = (id) => ledger.jobs.get(id)?.name ?? id;
  const names = (jobs) => `[${jobs.map((job) => nameOf(job.id ?? job)).join(', ')}]`;
  const list = (items, show) => `[${items.map(show).join(', ')}]`;

  const asked = {
    add: (jobs) => `${jobs.length} jobs`,
    claim: ({ queue, names, count, caps }) =>
      `${count} of ${queue} (${names}) ${caps.size ? brief(caps) : ''}`,
    extend: (reports) => names(reports.map(({ job }) => job)),
    settle: (settlements, parks) =>
      list(
        settlements,
        ({ job, state, delay }) => `${nameOf(job.id)} ${state}${delay ? ` in ${delay}` : ''}`,
      ) +
      (parks.length > 0
        ? ` parks ${list(parks, ({ group, duration }) => `${brief(group)} ${duration}`)}`
        : ''),
    poll: (reapBy) => (reapBy ? `reaping by ${reapBy - EPOCH}` : ''),
    swap: (changes) => list(changes, ({ key, value }) => `${key}=${value?.slice(0, 200) ?? null}`),
    get: names,
    cancel: names,
    trim: ({ of }) => of,
    write: (writes) =>
      list(writes, ({ job, entries }) => `${nameOf(job.id)} ${brief(entries.map(({ text }) => text))}`),
    post: (posts) => list(posts, ({ id, text }) => `${nameOf(id)} ${brief(text)}`),
    readJournals: names,
  };
  const answered = {
    add: (duplicates, [jobs]) =>
      `${names(jobs)}${duplicates.length ? ` duplicates ${names(duplicates)}` : ''}`,
    claim: names,
    extend: (lost) => `lost ${names(lost)}`,
    settle: (refusals) => `refused ${list(refusals, ({ id, reason }) => `${nameOf(id)} ${reason}`)}`,
    get: (jobs) => list(jobs, ({ id, state }) => `${nameOf(id)} ${state}`),
    list: ({ jobs }) => names(jobs),
    cancel: names,
    count: () => '',
    write: (lost) => `lost ${names(lost)}`,
    readJournals: (pages) =>
      list(
        pages,
        (page) => page && `${page.entries.length} entries ${page.events.length} events ${page.ended} ended`,
      ),
    read: ({ values }) => `${values.size} cells`,
  };
  const question = ({ method, args }) => `${method} ${asked[method]?.(...args) ?? brief(args)}`;
  const answer = ({ method, args, answer }) => answered[method]?.(answer, args) ?? brief(answer);
  const sent = ({ sentAt }) => `sent at ${sentAt.toFixed(2)}`;

  world.note(undefined, `setup ${inspect(world.setup, { depth: 6, breakLength: 160 })}`);
  world.on('spawn', (member) => world.note(member, `starts ${brief(member.role)}`));
  world.on('send', (call) => call.fate && world.note(call.member, `${question(call)} will be ${call.fate}`));
  world.on('commit', (call) =>
    world.note(call.store, `${call.member.name} ${question(call)} -> ${answer(call)}`),
  );
  world.on('reply', (call) => world.note(call.member, `reads the reply to ${call.method}, ${sent(call)}`));
  world.on('callFailed', (call) =>
    world.note(call.member, `learns that ${call.method} failed, ${sent(call)}`),
  );
  world.on('hint', (member, hint) => world.note(member, `hint ${hint.replace(/"from":"[^"]*",/, '')}`));
  world.on('claimEnded', ({ member, job, ending }) => {
    if (ending === 'lost') world.note(member, `loses the lease of ${job.name}`);
  });
  world.on('call', ({ member, method, about = '' }) => world.note(member, `calls ${method} ${about}`));
  world.on('answer', ({ member, method, about = '', error, value }) => {
    const shown = typeof value === 'object' ? (value?.id ? nameOf(value.id) : '') : (value ?? '');
    const outcome = error ? `rejects with ${error.code}: ${error.message}` : `resolves ${brief(shown)}`;
    world.note(member, `${method} ${about.split(' ')[0]} ${outcome}`);
  });
  world.on('begin', ({ thread, job, request, step }) => {
    const { tag, definition, queue, data } = request;
    world.note(
      thread,
      `BEGINS ${job.name} (#${tag} ${definition.name} ${queue} ${data.tenant}/${data.endpoint}) ${brief(step)}`,
    );
  });
  for (const event of ['stepCalled', 'reached', 'given'])
    world.on(event, ({ thread, job }, operation, ...value) =>
      world.note(thread, `${job.name} ${event} ${titleOf(operation)} ${value.map(brief)}`),
    );
  world.on('told', ({ thread, job }) => world.note(thread, `${job.name} is told to stop`));
  world.on('end', ({ thread, job, outcome }) => world.note(thread, `ENDS ${job.name}: ${outcome}`));
  world.on('use', ({ thread, run, charges }) => {
    if (!run) world.note(thread, `throttled call under ${charges.map(({ account }) => account)}`);
  });
  world.on('event', (member, event, subject) => {
    world.note(member, `event ${event}: ${event === 'error' ? subject.message : nameOf(subject.id)}`);
  });
  world.on('logged', (member, level, line) => world.note(member, `logs ${level}: ${line}`));
}
