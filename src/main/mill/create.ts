import { dirname } from 'node:path';
import { checkArguments } from '../../shared/arguments.js';
import { isolated } from '../../shared/async-context.js';
import { fileThatCalled } from '../../shared/call-site.js';
import { NESTED_MILL } from '../../shared/open-mills.js';
import type { Mill } from './api.js';
import { headStart } from './head-start.js';
import type { MillOptions } from './options.js';

/** Where `defineConfig` notes the folder of its file. Spreading a config keeps it. */
export const CONFIG_FOLDER = Symbol.for('threadmill.configFolder');

/** Opens a mill. It resolves when the jobs are loaded, a thread is up and the connections are open. */
export function createMill(options?: MillOptions): Promise<Mill>;
export async function createMill(...args: unknown[]): Promise<Mill> {
  checkArguments('createMill', 1, args);
  const [options = {}] = args;
  Reflect.get(globalThis, NESTED_MILL)?.();
  const user = fileThatCalled(createMill);
  const base: string = Object(options)[CONFIG_FOLDER] ?? process.cwd();
  const early = isolated(() => headStart(options));
  try {
    // Job files import this module in every thread, and must not pay for the mill there.
    const { openMill } = await import('./mill.js');
    return await isolated(() => openMill(options, { base, user }, early));
  } catch (error) {
    await early?.destroy();
    throw error;
  }
}

/** Types the default export of `threadmill.config.ts`. Its relative paths are taken from that file. */
export function defineConfig(options: MillOptions): MillOptions {
  const file = fileThatCalled(defineConfig);
  return { ...(file && { [CONFIG_FOLDER]: dirname(file) }), ...options };
}
