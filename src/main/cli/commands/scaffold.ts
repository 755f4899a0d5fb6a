import { existsSync, mkdirSync, readdirSync, statSync, writeFileSync } from 'node:fs';
import { extname, join, parse, relative, resolve } from 'node:path';
import { aName } from '../../../shared/checks.js';
import { configFileIn, jobPathsOf, loadConfig } from '../config.js';
import type { StoreFlags } from '../flags.js';
import { inert } from '../inert.js';
import { paint, print, remark } from '../output.js';
import { FIRST_CONFIG, fileStemFor, firstJob, jobClass, jobFunction } from '../templates.js';

const refuseToReplace = (path: string): never => {
  throw new Error(`${relative('', path)} exists already, and is left as it is.`);
};

/** The script of this name, whatever its ending and letter case. */
function scriptIn(folder: string, stem: string): string | undefined {
  const names = existsSync(folder) ? readdirSync(folder) : [];
  const found = names.find(
    (name) => parse(name).name.toLowerCase() === stem && /\.[cm]?[jt]sx?$/i.test(name),
  );
  return found && join(folder, found);
}

function create(folder: string, name: string, text: string): Promise<void> {
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, name), text, { flag: 'wx' });
  return print(`${paint('green', 'Created')} ${inert(relative('', join(folder, name)))}`);
}

const isFolder = (path: string): boolean =>
  statSync(path, { throwIfNoEntry: false })?.isDirectory() ?? extname(path) === '';

export async function make(name: string, flags: StoreFlags & { class?: boolean }): Promise<void> {
  aName(name, "A job's name");
  const config = await loadConfig(flags);
  const listed = jobPathsOf(config).find(isFolder);
  const folder = listed ?? join(config.folder, 'jobs');
  const stem = fileStemFor(name);
  const taken = scriptIn(folder, stem);
  if (taken) refuseToReplace(taken);
  const typed = !config.file?.endsWith('js');
  await create(
    folder,
    `${stem}.${typed ? 'ts' : 'mjs'}`,
    (flags.class ? jobClass : jobFunction)(name, typed),
  );
  if (config.file && !listed)
    remark(`Add it to "jobs" in ${relative('', config.file)}, or no worker loads it.`);
}

export async function init({ js = false }: { js?: boolean }): Promise<void> {
  const taken = configFileIn(process.cwd());
  if (taken) refuseToReplace(taken);
  const ending = js ? 'mjs' : 'ts';
  await create(process.cwd(), `threadmill.config.${ending}`, FIRST_CONFIG);
  if (!scriptIn('jobs', 'hello')) await create(resolve('jobs'), `hello.${ending}`, firstJob(!js));
  await print([
    '',
    'Start a worker, and add a job from another terminal:',
    '  npx threadmill work --watch',
    `  npx threadmill add hello '{"name":"Ada"}' --wait`,
    '',
    'Keep jobs.db* out of version control.',
  ]);
}
