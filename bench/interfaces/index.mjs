// Times each feature through the API, HTTP and the command line, on each store, and prints one table.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { availableParallelism, cpus } from 'node:os';
import { Command } from 'commander';
import { register } from 'tsx/esm/api';
import { FEATURES } from './features.mjs';

const program = new Command('node bench/interfaces/index.mjs')
  .argument('[stores]', 'only the stores that match this regular expression', '')
  .argument('[features]', 'only the features that match this one', '')
  .option('--backlog <jobs>', 'the usual backlog; the large one is ten times as many', Number, 5000)
  .parse();
const [wanted, filter] = program.processedArgs;
const { backlog } = program.opts();
if (!(backlog >= 2500 && backlog % 50 === 0))
  program.error('The backlog must be a multiple of 50, from 2,500 up.');

register();
const { STORES } = await import('../../test/support/stores.ts');
// These are stand-ins, whose own speed says nothing. Only adding is timed on them, and with no backlog.
const { BROKERS } = await import('../../test/support/brokers.ts');

async function measure(order) {
  const child = fork(new URL('measure.mjs', import.meta.url), [JSON.stringify({ ...order, filter })]);
  let figures;
  child.on('message', (message) => {
    figures = message;
  });
  await once(child, 'close');
  if (!figures) throw new Error('The measuring process failed.');
  return figures;
}

/** Resolves to the figures of each backlog, the smallest first. */
async function measureStore(name, store) {
  const isBroker = name in BROKERS;
  const server = await store.start();
  try {
    const runs = [];
    for (const size of isBroker ? [0] : [backlog, 10 * backlog]) {
      console.error(`${name}, ${size} jobs`);
      runs.push(await measure({ url: await server.fresh(), backlog: size, isBroker }));
    }
    return runs;
  } finally {
    await server.stop();
  }
}

const { format } = new Intl.NumberFormat('en-US', {
  maximumSignificantDigits: 2,
  maximumFractionDigits: 2,
  roundingPriority: 'lessPrecision',
});

function cell(runs, { name }) {
  const [usual, large] = [runs[0][name], runs.at(-1)[name]];
  const figure = (face) => {
    if (large[face] === undefined) return '-';
    const grew = large[face] > 2 * usual[face] + 1;
    return grew ? `**${format(usual[face])}→${format(large[face])}**` : format(large[face]);
  };
  return large ? ['api', 'http', 'cli'].map(figure).join(' / ') : '';
}

const columns = new Map();
for (const [name, store] of Object.entries({ ...STORES, ...BROKERS })) {
  if (new RegExp(wanted, 'i').test(name) && store.installed(name))
    columns.set(name, await measureStore(name, store));
}
if (columns.size === 0) program.error('No store matches.');

const rows = [
  ['Feature', ...columns.keys()],
  ...FEATURES.map((feature) => [
    feature.name,
    ...Array.from(columns.values(), (runs) => cell(runs, feature)),
  ]),
].filter((row) => row.slice(1).some(Boolean));
const widths = rows[0].map((_, at) => Math.max(...rows.map((row) => row[at].length)));
const lines = rows.toSpliced(
  1,
  0,
  widths.map((width) => '-'.repeat(width)),
);
const [usual, large] = [backlog, 10 * backlog].map((count) => count.toLocaleString('en-US'));

console.log(`## interfaces

Node ${process.version}, ${availableParallelism()} cores of ${cpus()[0]?.model}.
Milliseconds through the API / HTTP / the command line (from start to exit), with ${large} jobs waiting and
${(backlog * 0.4).toLocaleString('en-US')} dead. A time that more than doubled since ${usual} jobs is shown as **before→after**.
`);
for (const row of lines) console.log(`| ${row.map((text, at) => text.padEnd(widths[at])).join(' | ')} |`);
