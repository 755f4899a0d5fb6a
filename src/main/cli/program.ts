import { createRequire } from 'node:module';
import { Command, Option } from 'commander';
import { TEXT_FILTERS } from '../../portable/job-filter.js';
import { comingTime, duration, names, number, wholeNumber } from './flags.js';
import { inertLines } from './inert.js';

const STATES = ['waiting', 'delayed', 'running', 'completed', 'dead', 'cancelled'];
const LEVELS = ['debug', 'info', 'warn', 'error'];

/** A command's code is loaded only when it runs, which is what keeps `--help` quick. */
const lazy =
  <Name extends string>(
    load: () => Promise<Record<NoInfer<Name>, (...args: never[]) => unknown>>,
    name: Name,
  ) =>
  async (...args: unknown[]) =>
    void (await Reflect.apply((await load())[name], undefined, args));

const examples = (...lines: string[]) => `\nExamples:\n${lines.map((line) => `  ${line}`).join('\n')}`;

const withConfig = (command: Command) =>
  command.option('--config <file>', 'the config file (default: threadmill.config.*)');

const withJobs = (command: Command) =>
  command.option('--jobs <path>', "a folder or file of jobs, in place of the config's");

const onStore = (command: Command) =>
  withConfig(command)
    .option('-c, --connection <name-or-url>', 'use only this connection')
    .option('--json', 'print JSON, one value a line');

function withFilter(command: Command): Command {
  for (const [field, phrase] of Object.entries(TEXT_FILTERS))
    command.option(`${field === 'queue' ? '-q, ' : ''}--${field} <text>`, `only those ${phrase}`);
  return command;
}

const withState = (command: Command) =>
  command.addOption(new Option('-s, --state <state>', 'only those in this state').choices(STATES));

const asChange = (command: Command, all: string) =>
  withFilter(command).option('--all', all).option('-y, --yes', 'do not ask first on a terminal');

const asListing = (command: Command) =>
  withFilter(command)
    .option('-n, --limit <count>', 'how many, newest first', wholeNumber(1), 20)
    .addOption(new Option('--all', 'list them all').conflicts('limit'));

const withSpan = (command: Command) =>
  command.addOption(
    new Option('--span <span>', 'how far back').choices(['hour', 'day', 'week']).default('hour'),
  );

const withServer = (command: Command) =>
  command
    .option('--host <address>', 'the address to listen on (default: 127.0.0.1)')
    .addOption(new Option('--token <token>', 'needed on any other address').env('THREADMILL_TOKEN'))
    .option('--hosts <names>', 'the host names that it is reached by, split by commas', names)
    .option('--max-body <bytes>', 'the largest request (default: 1048576)', wholeNumber(1))
    .option('--read-only', 'refuse requests that change something')
    .option('--redact [fields]', 'hide these fields, split by commas, or else all values', names);

/** Every command, with its flags and its help. */
export function createProgram(): Command {
  const program = new Command('threadmill')
    .description('Run jobs, and look after them.')
    .version(createRequire(import.meta.url)('threadmill/package.json').version)
    .exitOverride()
    .helpCommand(false)
    .showHelpAfterError('Add --help to see how it is used.')
    .configureOutput({ outputError: (text, write) => write(`${inertLines(text.trimEnd())}\n`) })
    .configureHelp({
      subcommandTerm: (command) => `${command.name()}${command.usage().replace(/\[options\] ?/, ' ')}`.trim(),
    })
    .addHelpText(
      'after',
      examples('threadmill init', 'threadmill work --watch', `threadmill add hello '{"name":"Ada"}' --wait`),
    );
  setUpCommands(program.commandsGroup('Set up:'));
  runCommands(program.commandsGroup('Run:'));
  inspectCommands(program.commandsGroup('Inspect:'));
  mendCommands(program.commandsGroup('Mend:'));
  return program;
}

function setUpCommands(program: Command): void {
  const scaffold = () => import('./commands/scaffold.js');
  program
    .command('init')
    .description('write a config file and a first job')
    .option('--js', 'write JavaScript, not TypeScript')
    .action(lazy(scaffold, 'init'));
  withConfig(withJobs(program.command('make <name>')))
    .description('write a job file')
    .option('--class', 'write the job as a class')
    .addHelpText(
      'after',
      examples('threadmill make "resize image"', 'threadmill make SendWelcomeMail --class'),
    )
    .action(lazy(scaffold, 'make'));
}

function runCommands(program: Command): void {
  const work = program
    .command('work')
    .description('run jobs until stopped')
    .argument('[connection]', 'a name from the config, or a URL: work only this one')
    .option('-q, --queue <names...>', 'work only these queues, split by commas')
    .option('--attempts <count>', 'tries for jobs that set none', wholeNumber(1))
    .option('--threads <count>', 'how many threads (default: one for each core)', wholeNumber(1, 1024))
    .option('--watch', 'restart when job code changes')
    .option('--stop-timeout <duration>', 'how long running jobs get after a signal', duration, '30s')
    .option('--log-file <file>', 'also append the log to this file, as JSON lines')
    .addOption(new Option('--log-level <level>', 'the least that is logged').choices(LEVELS).default('info'))
    .option('--json', 'log JSON lines on a terminal too')
    .option('--port <port>', 'also serve the dashboard and the HTTP API', wholeNumber(0, 65_535));
  withConfig(withJobs(withServer(work)))
    .addHelpText(
      'after',
      examples(
        'threadmill work --watch --port 3000',
        'threadmill work redis --queue mail, reports --attempts 5',
      ),
    )
    .action(lazy(() => import('./commands/work.js'), 'work'));

  const add = program
    .command('add')
    .description('add a job, or one for each line of input')
    .argument('<job>', "the job's name")
    .argument('[data]', 'JSON, or - for JSON lines on standard input')
    .option('-q, --queue <name>', 'its queue')
    .option('--priority <number>', 'higher starts first', number)
    .option('--delay <duration>', 'not before this long from now', duration)
    .addOption(
      new Option('--at <time>', 'not before this ISO 8601 time, with its zone')
        .argParser(comingTime)
        .conflicts('delay'),
    )
    .option('--attempts <count>', 'tries in all', wholeNumber(1))
    .option('--timeout <duration>', 'the running time of one attempt', duration)
    .option('--tenant <name>', 'whose turn it uses')
    .option('--ordered <key>', 'run after the earlier jobs of its queue with this key')
    .option('--expires-in <duration>', 'cancel it unless it starts this soon after it is due', duration)
    .option('--debounce <duration>', 'with --key: replace its data, and wait this long again', duration)
    .option('--debounce-max <duration>', 'the longest that --debounce can put it off', duration)
    .option('--key <key>', 'add nothing while a job with this key is unfinished')
    .option('--id <id>', 'your own id for it')
    .option('--wait', 'wait for the job, and print its result')
    .option('--from-line <number>', 'skip the input before this line', wholeNumber(1));
  onStore(withJobs(add))
    .addHelpText(
      'after',
      examples(
        `threadmill add mail '{"to":"ada@example.com"}' --delay 5m`,
        'threadmill add mail - < mails.jsonl',
      ),
    )
    .action(lazy(() => import('./commands/add.js'), 'add'));

  const emit = program
    .command('emit')
    .description('add a job for each rule that matches')
    .argument('<event>', 'JSON')
    .option('--rules <file>', "a file of rules, in place of the config's")
    .option('--dry-run', 'say which rules match, and add nothing');
  onStore(withJobs(emit))
    .addHelpText('after', examples(`threadmill emit '{"temperature":32}' --dry-run`))
    .action(lazy(() => import('./commands/emit.js'), 'emit'));

  const send = program
    .command('send')
    .description('give a job an event, for its job.waitFor')
    .argument('<id>', "the job's id")
    .argument('<name>', "the event's name")
    .argument('[value]', 'JSON, or - for JSON on standard input');
  onStore(send)
    .addHelpText(
      'after',
      examples(`threadmill send ID approved '{"by":"Ada"}'`, 'threadmill send ID reviewed - < review.json'),
    )
    .action(lazy(() => import('./commands/send.js'), 'send'));

  const serve = program
    .command('serve')
    .description('serve the dashboard and the HTTP API')
    .option('--port <port>', 'the port to listen on', wholeNumber(0, 65_535), 3000);
  onStore(withJobs(withServer(serve)))
    .addHelpText('after', examples('THREADMILL_TOKEN=... threadmill serve --host 0.0.0.0 --read-only'))
    .action(lazy(() => import('./commands/serve.js'), 'serve'));
}

function inspectCommands(program: Command): void {
  onStore(program.command('status').option('--watch', 'refresh every second'))
    .description('show queues, workers and alerts')
    .addHelpText('after', examples('threadmill status --watch', 'threadmill status --json | jq .waiting'))
    .action(lazy(() => import('./commands/status.js'), 'status'));
  onStore(program.command('backlogs'))
    .option('-n, --limit <count>', 'how many of each', wholeNumber(1, 1000), 20)
    .description('show tenants and order keys, those with the most jobs first')
    .action(lazy(() => import('./commands/backlogs.js'), 'backlogs'));
  const history = () => import('./commands/history.js');
  onStore(withSpan(program.command('history')))
    .option('-q, --queue <name>', 'only this queue')
    .option('--name <job>', 'only this job')
    .description('show throughput, backlog, failures and latency over time')
    .addHelpText('after', examples('threadmill history --span week --queue mail'))
    .action(lazy(history, 'history'));
  onStore(withSpan(program.command('names')))
    .description("show each job's failures, speed and last success")
    .action(lazy(history, 'names'));
  onStore(asListing(withState(program.command('jobs'))))
    .description('list jobs')
    .addHelpText('after', examples('threadmill jobs --state running', 'threadmill jobs --all --json'))
    .action(lazy(() => import('./commands/jobs.js'), 'jobs'));
  onStore(program.command('show <id>'))
    .description("show a job's data, attempts, steps and log")
    .action(lazy(() => import('./commands/show.js'), 'show'));
  onStore(program.command('watch <id>'))
    .description('follow a job until it ends')
    .addHelpText('after', '\nExits with 0 if the job completes, 3 if it dies, and 4 if it is cancelled.')
    .action(lazy(() => import('./commands/watch.js'), 'watch'));
  onStore(program.command('explain <id>'))
    .description('say why a job is waiting')
    .action(lazy(() => import('./commands/show.js'), 'explain'));
}

function mendCommands(program: Command): void {
  const mend = () => import('./commands/mend.js');
  onStore(asChange(withState(program.command('cancel [ids...]')), 'every unfinished job'))
    .description('cancel jobs, running ones too')
    .addHelpText('after', examples('threadmill cancel --queue mail --search example.com'))
    .action(lazy(mend, 'cancel'));
  onStore(asChange(withState(program.command('remove [ids...]')), 'every job'))
    .description('delete jobs, cancelling them first if need be')
    .addHelpText('after', examples('threadmill remove --state completed --name report'))
    .action(lazy(mend, 'remove'));
  onStore(withJobs(program.command('update <id>')))
    .description('change a job that is waiting, delayed or dead')
    .option('--priority <number>', 'higher starts first', number)
    .option('--at <time>', 'not before this ISO 8601 time, with its zone', comingTime)
    .addOption(new Option('--now', 'end its delay or backoff').conflicts(['at', 'retry']))
    .option('--data <json>', 'an edited copy of its data, as "show --json" gives it')
    .option('--replace', 'take --data as it is, like that of a new job')
    .option('--retry', 'then queue the dead letter again')
    .addHelpText(
      'after',
      examples('threadmill update ID --now', `threadmill update ID --data '{"to":"Ada"}' --retry`),
    )
    .action(lazy(() => import('./commands/update.js'), 'update'));
  onStore(program.command('pause [queue]').option('--tenant <name>', 'pause this tenant, in all queues'))
    .description('start no more jobs of a queue, of any, or of a tenant')
    .action(lazy(mend, 'pause'));
  onStore(program.command('resume [queue]').option('--tenant <name>', 'resume this tenant'))
    .description('undo pause')
    .action(lazy(mend, 'resume'));

  const dead = program
    .command('dead')
    .description('list, retry or remove dead letters')
    .addHelpText('after', examples('threadmill dead groups', 'threadmill dead retry --name mail'));
  onStore(asListing(dead.command('list', { isDefault: true })))
    .description('list them, with their errors')
    .action(lazy(() => import('./commands/jobs.js'), 'deadLetters'));
  onStore(withFilter(dead.command('groups')))
    .description('count them by job and error')
    .action(lazy(() => import('./commands/jobs.js'), 'deadGroups'));
  for (const [verb, does] of [
    ['retry', 'queue them again, with all their attempts'],
    ['remove', 'delete them for good'],
  ] as const) {
    onStore(asChange(dead.command(`${verb} [ids...]`), 'every dead letter'))
      .description(does)
      .action(lazy(mend, `${verb}Dead`));
  }

  const limits = program
    .command('limits')
    .description('list, pause or resume limits and their keys')
    .addHelpText('after', examples('threadmill limits pause github', 'threadmill limits resume tokens acme'));
  for (const [usage, verb, does] of [
    ['list', 'list', 'list them, with paused keys and open breakers'],
    ['pause <limit> [key]', 'pause', 'start nothing more under it, or under one key ("" for none)'],
    ['resume <limit> [key]', 'resume', "undo pause; with a key, also close that key's breaker"],
  ] as const) {
    onStore(limits.command(usage, { isDefault: verb === 'list' }))
      .description(does)
      .action(lazy(() => import('./commands/limits.js'), verb));
  }

  const schedules = program.command('schedules').description('list, pause, resume, run or remove schedules');
  for (const [usage, verb, does] of [
    ['list', 'list', 'list them, with their next runs'],
    ['pause <id>', 'pause', 'skip its ticks from now on'],
    ['resume <id>', 'resume', 'undo pause'],
    ['run <id>', 'run', 'add one run now'],
    ['remove <id>', 'remove', 'end it'],
  ] as const) {
    onStore(schedules.command(usage, { isDefault: verb === 'list' }))
      .description(does)
      .action(lazy(() => import('./commands/schedules.js'), verb));
  }
}
