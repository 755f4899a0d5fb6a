// What every start loads is built into a few bundles, since each file costs about as much as 20 KB of code. Left to
// itself, esbuild would cut it into a chunk for each combination of entries that uses it.
import { relative, resolve, sep } from 'node:path';
import { build } from 'esbuild';

const nameOf = (path) => relative('.', path).replaceAll(sep, '/');

/** The file that `import()` finds a module in. */
const fileOnDemand = (module) =>
  module.replace(/^src\/main\/|commands\/|(?:\/index)?\.ts$/g, '').replaceAll('/', '-');

/** The imports and the exports of each module that these entries lead to. */
async function readModules(options, entryPoints) {
  const dry = { ...options, outdir: 'dist', outbase: '.', write: false, metafile: true };
  const { inputs } = (await build({ ...dry, entryPoints, splitting: true })).metafile;
  const { outputs } = (await build({ ...dry, entryPoints: Object.keys(inputs), bundle: false, alias: {} }))
    .metafile;
  const importsOf = (module, wanted) =>
    inputs[module].imports
      .filter(({ kind, external }) => kind === wanted && !external)
      .map(({ path }) => path);
  return new Map(
    Object.values(outputs).map(({ entryPoint: module, exports }) => [
      module,
      { exports, imports: importsOf(module, 'import-statement'), later: importsOf(module, 'dynamic-import') },
    ]),
  );
}

/**
 * Each of `wanted` is `{ name, from, holds }`. Its bundle has the modules that `from` leads to and `holds` accepts,
 * less those of the bundles before it.
 */
export async function planBundles(options, entries, wanted) {
  const modules = await readModules(options, entries);
  const homes = new Map();
  for (const { name, from, holds } of wanted) {
    const reached = new Set([from]);
    for (const module of reached) for (const each of modules.get(module).imports) reached.add(each);
    for (const module of reached) if (!homes.has(module) && holds(module)) homes.set(module, name);
  }

  const roots = new Map(
    wanted.filter(({ name, from }) => homes.get(from) === name).map((each) => [each.from, each.name]),
  );
  const onDemand = new Set([...modules.values()].flatMap(({ later }) => later));
  const usedOutside = new Set([
    ...onDemand,
    ...[...modules].flatMap(([module, { imports }]) =>
      imports.filter((each) => homes.get(each) !== homes.get(module)),
    ),
  ]);

  /** By module, the name that its bundle gives to each of its exports. It differs only where two would clash. */
  const exported = new Map();
  const taken = new Set();
  for (const [module, home] of homes) {
    if (!usedOutside.has(module)) continue;
    const names = modules.get(module).exports.map((name) => {
      const unique = taken.has(`${home} ${name}`) ? `${name}${taken.size}` : name;
      taken.add(`${home} ${unique}`);
      return [name, unique];
    });
    exported.set(module, names);
  }

  /** Makes a build take from these bundles what they hold, and leave out what is imported on demand. */
  const using = (...names) => ({
    name: 'bundles',
    setup(plugin) {
      plugin.onResolve({ filter: /^\./ }, ({ kind, path, importer, resolveDir, namespace }) => {
        if (namespace === 'renamed') return { path, external: true };
        const module = nameOf(resolve(resolveDir, path)).replace(/\.js$/, '.ts');
        if (kind === 'dynamic-import')
          return { path: `./${roots.get(module) ?? fileOnDemand(module)}.js`, external: true };
        if (!names.includes(homes.get(module))) return undefined;
        if (exported.get(module).every(([name, unique]) => name === unique))
          return { path: `./${homes.get(module)}.js`, external: true };
        // Each importer gets a module of its own that renames them, since a shared one would become a chunk.
        return { path: module, namespace: 'renamed', suffix: `?${nameOf(importer)}` };
      });
      plugin.onLoad({ filter: /./, namespace: 'renamed' }, ({ path }) => {
        const list = exported.get(path).map(([name, unique]) => `${unique} as ${name}`);
        return { contents: `export { ${list} } from './${homes.get(path)}.js';` };
      });
    },
  });

  const buildOne = ({ name }, index) => {
    const contents = [...exported]
      .filter(([module]) => homes.get(module) === name)
      .map(([module, names]) => `export { ${names.map((pair) => pair.join(' as '))} } from './${module}';`)
      .join('\n');
    const plugins = [using(...wanted.slice(0, index).map((each) => each.name))];
    return build({ ...options, stdin: { contents, resolveDir: '.' }, outfile: `dist/${name}.js`, plugins });
  };

  return {
    using,
    /** The entries for the modules that are imported on demand. */
    onDemand: [...onDemand]
      .filter((module) => !roots.has(module))
      .map((module) => ({ in: `./${module}`, out: fileOnDemand(module) })),
    build: () => Promise.all(wanted.map(buildOne)),
  };
}
