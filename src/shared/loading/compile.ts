import { createRequire } from 'node:module';
import { dirname } from 'node:path';
import { pathToFileURL } from 'node:url';
import type * as Esbuild from 'esbuild';
import { detached } from '../async-context.js';
import { clearTimeout, setTimeout } from '../clock.js';
import { codeOf } from '../failure.js';
import type { Format } from './format.js';
import { type Tsconfig, tsconfigsOf } from './tsconfig.js';

interface Input {
  readonly file: string;
  readonly jobFile: string;
  readonly text: string;
  readonly format: Format;
}

/** The part of TypeScript 5 and 6 that compiles one file. TypeScript 7 has no such call. */
type Transpile = (text: string, options: object) => { outputText: string };

/** How the function begins that esbuild adds to a file with `experimentalDecorators`. */
const DECORATING = /var __decorateClass = .*\{/;

/** How many milliseconds an asynchronous call is waited for. */
const PATIENCE = 2000;

const esbuild = (): typeof Esbuild => createRequire(import.meta.url)('esbuild');

/** Turns one file into JavaScript of the given format, with a source map in it. */
export const compile = (input: Input): string =>
  withDecorators(input, esbuild().transformSync(input.text, optionsFor(input)).code);

/** The same. It is ready much sooner the first time, since esbuild starts a thread to serve synchronous calls. */
export async function compileAsync(input: Input): Promise<string> {
  let timer: NodeJS.Timeout | undefined;
  const { code } = await new Promise<Esbuild.TransformResult>((resolve, reject) => {
    // The process that this starts serves the whole host, and belongs to no caller.
    detached(() => esbuild().transform(input.text, optionsFor(input))).then(resolve, reject);
    // If the host calls esbuild's `stop`, the calls under way never settle.
    timer = setTimeout(() => reject(new Error('esbuild did not answer.')), PATIENCE);
  }).finally(() => clearTimeout(timer));
  return withDecorators(input, code);
}

function withDecorators(input: Input, code: string): string {
  const { file } = input;
  const [tsconfig] = tsconfigsOf(file, input.jobFile);
  if (!tsconfig?.compilerOptions.emitDecoratorMetadata || !DECORATING.test(code)) return code;

  // esbuild does not emit the metadata of decorators.
  const transpile = transpilerOf(file);
  if (transpile) {
    const text = withMetadata(input, tsconfig, transpile);
    return esbuild().transformSync(text, { ...optionsFor(input), loader: 'jsx' }).code;
  }
  const refusal =
    `${file} has decorators, and ${tsconfig.file} sets "emitDecoratorMetadata", which takes TypeScript 5 or 6. ` +
    'Install one of those in the project, or compile the jobs with tsc and give the mill the compiled files.';
  // Without Reflect.metadata the output of tsc would store no metadata either, so nothing relies on it.
  return code.replace(
    DECORATING,
    (start) => `${start} if (Reflect.metadata) throw new Error(${JSON.stringify(refusal)});`,
  );
}

function optionsFor({ file, jobFile, format }: Input): Esbuild.TransformOptions {
  const [tsconfig] = tsconfigsOf(file, jobFile);
  const meta = { url: pathToFileURL(file).href, filename: file, dirname: dirname(file) };
  return {
    loader: /\.[cm]?ts$/i.test(file) ? 'ts' : /\.tsx$/i.test(file) ? 'tsx' : 'jsx',
    sourcefile: file,
    sourcemap: 'inline',
    sourcesContent: false,
    platform: 'node',
    target: `node${process.versions.node}`,
    // A job class is named after its class.
    keepNames: true,
    tsconfigRaw: JSON.stringify({ compilerOptions: tsconfig?.compilerOptions }),
    logLevel: 'silent',
    ...(format === 'module'
      ? { format: 'esm' }
      : { format: 'cjs', define: { 'import.meta': JSON.stringify(meta) } }),
  };
}

function transpilerOf(file: string): Transpile | undefined {
  try {
    return createRequire(file)('typescript').transpileModule;
  } catch (error) {
    if (codeOf(error) === 'MODULE_NOT_FOUND') return undefined;
    throw error;
  }
}

function withMetadata({ file, text, format }: Input, tsconfig: Tsconfig, transpile: Transpile): string {
  const { moduleResolution: _, sourceRoot: __, mapRoot: ___, ...given } = tsconfig.compilerOptions;
  const module = format === 'module' ? 'esnext' : 'commonjs';
  const forced = { module, outDir: undefined, importHelpers: false, sourceMap: false, inlineSourceMap: true };
  const compilerOptions = { target: 'es2021', esModuleInterop: true, ...given, ...forced };
  return transpile(text, { fileName: file, compilerOptions }).outputText;
}
