import { execSync } from 'node:child_process';
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { register } from 'tsx/esm/api';

const benchFolder = join(import.meta.dirname, '..');

/** A suite is any folder of bench/ that holds a suite.mjs. */
export function suiteNames() {
  return readdirSync(benchFolder).filter((name) => existsSync(join(benchFolder, name, 'suite.mjs')));
}

/** Installs what a suite imports, then imports it. */
export async function loadSuite(name) {
  const folder = join(benchFolder, name);
  linkThreadmill();
  installPeers(folder);
  const url = pathToFileURL(join(folder, 'suite.mjs')).href;
  const suite = await import(url);
  // For `setUp`, which starts servers with the tests' TypeScript. No measured process has this loader.
  if (suite.setUp) register();
  return { ...suite, url };
}

// A suite is a package of its own, so it cannot reach threadmill by self-reference. A `file:` dependency
// would rebuild the library on each install.
function linkThreadmill() {
  const link = join(benchFolder, 'node_modules', 'threadmill');
  if (existsSync(link)) return;
  mkdirSync(join(link, '..'), { recursive: true });
  rmSync(link, { force: true });
  symlinkSync(join('..', '..'), link, 'junction');
}

function installPeers(folder) {
  const manifest = join(folder, 'package.json');
  if (!existsSync(manifest)) return;
  const { dependencies = {} } = JSON.parse(readFileSync(manifest, 'utf8'));
  if (Object.keys(dependencies).every((peer) => existsSync(join(folder, 'node_modules', peer)))) return;
  execSync('npm install', { cwd: folder, stdio: ['ignore', process.stderr, process.stderr] });
}
