import { existsSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { isObject, suggest } from '../../shared/checks.js';
import { InvalidOptionError } from '../../shared/errors.js';
import { toError } from '../../shared/failure.js';
import { importFile } from '../../shared/job-file.js';
import { CONFIG_FOLDER } from '../mill/create.js';
import { type MillOptions, toSettings } from '../mill/options.js';
import type { StoreFlags } from './flags.js';

const NAMES = ['ts', 'mts', 'cts', 'js', 'mjs', 'cjs'].map((ending) => `threadmill.config.${ending}`);

export interface Config {
  readonly file: string | undefined;
  /** What the relative paths in `options` are taken from. */
  readonly folder: string;
  readonly options: MillOptions;
}

export function configFileIn(folder: string): string | undefined {
  const found = NAMES.filter((name) => existsSync(join(folder, name)));
  if (found.length > 1) {
    throw new InvalidOptionError(
      `${folder} holds ${found.join(' and ')}. Keep one, or pick one with --config.`,
    );
  }
  return found[0] && join(folder, found[0]);
}

function packageRoot(folder: string): string | undefined {
  if (existsSync(join(folder, 'package.json'))) return folder;
  return folder === dirname(folder) ? undefined : packageRoot(dirname(folder));
}

/** The file that was named, the one in the working directory, or the one beside the nearest `package.json`. */
export function findConfigFile({ config }: StoreFlags): string | undefined {
  const here = process.cwd();
  if (config === undefined) return configFileIn(here) ?? configFileIn(packageRoot(here) ?? here);
  if (existsSync(config)) return resolve(config);
  throw new InvalidOptionError(`The config file ${resolve(config)} does not exist.`);
}

async function readOptions(file: string): Promise<MillOptions> {
  const { default: exported } = await importFile(file);
  // CommonJS that was compiled from a module holds its default export one level further down.
  const options = await (isObject(exported) && exported.__esModule ? exported.default : exported);
  if (!isObject(options) || Object.keys(options).length === 0) {
    throw new InvalidOptionError(`${file} exports no options. Write: export default defineConfig({ ... })`);
  }
  try {
    toSettings(options, dirname(file));
  } catch (error) {
    throw new InvalidOptionError(toError(error).message.replace(/the options of createMill/i, () => file));
  }
  return options;
}

/** The config file's options, with what `--jobs` says. Without either, jobs are those in `./jobs`. */
export async function loadConfig(flags: StoreFlags): Promise<Config> {
  const file = findConfigFile(flags);
  const given = file ? await readOptions(file) : {};
  const folder: string = Reflect.get(given, CONFIG_FOLDER) ?? (file ? dirname(file) : process.cwd());
  const usual = !file && existsSync('jobs') ? 'jobs' : undefined;
  const jobs = flags.jobs === undefined ? (given.jobs ?? usual) : resolve(flags.jobs);
  return { file, folder, options: Object.assign({ [CONFIG_FOLDER]: folder }, given, { jobs }) };
}

export const isUrl = (text: string): boolean => /^[a-z][\w+]+:/i.test(text);

export const sqlitePathOf = (to: unknown): string | undefined =>
  typeof to === 'string' ? /^sqlite:(?:\/\/)?(.+)/is.exec(to)?.[1] : undefined;

/** Options with no connection but the wanted one: a name in them, or a URL as it was typed. */
export function withOnly(wanted: string | undefined, options: MillOptions): MillOptions {
  if (wanted === undefined) return options;
  const { connections = {} } = options;
  const named = Object.entries(connections).find(([name]) => name === wanted);
  if (named) return { ...options, connection: wanted, connections: Object.fromEntries([named]) };
  // The default connection goes by this name unless it has one of its own.
  const unnamed = Object.hasOwn(connections, String(options.connection)) ? [] : ['default'];
  if (unnamed.includes(wanted)) return { ...options, connections: undefined };
  if (!isUrl(wanted) && wanted !== 'memory') {
    const hint = suggest(wanted, [...unnamed, ...Object.keys(connections)]);
    throw new InvalidOptionError(
      `Unknown connection "${wanted}". ${hint} A URL works too, such as sqlite:jobs.db.`,
    );
  }
  const path = sqlitePathOf(wanted);
  return { ...options, connection: path ? `sqlite:${resolve(path)}` : wanted, connections: undefined };
}

/** What the default connection stands for: a URL, a driver, `memory` or `sync`. */
function defaultOf({ connection, connections = {} }: MillOptions): MillOptions['connection'] {
  const named = new Map(Object.entries(connections));
  if (connection === undefined) return named.get('default') ?? 'memory';
  return (typeof connection === 'string' && named.get(connection)) || connection;
}

export function isShared(options: MillOptions): boolean {
  const to = defaultOf(options);
  return typeof to === 'object' ? to.traits.durable : to !== 'memory' && to !== 'sync';
}

/** The folders and files that `jobs` names. */
export const jobPathsOf = ({ options, folder }: Config): string[] =>
  [options.jobs].flat().flatMap((source) => {
    if (source instanceof URL || (typeof source === 'string' && source.startsWith('file:')))
      return fileURLToPath(source);
    return typeof source === 'string' ? resolve(folder, source) : [];
  });
