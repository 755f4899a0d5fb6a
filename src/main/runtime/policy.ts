import type { BackoffFunction } from '../../shared/definition.js';
import type { CheckedBackoff } from '../../shared/job-options.js';
import type { Captured } from '../../shared/plugins/plugins.js';

/** A job's `options` in the store: what its call, definition or queue set, and what travels with it. */
export interface StoredOptions {
  timeout?: number;
  grace?: number;
  attempts?: number;
  backoff?: CheckedBackoff | BackoffFunction;
  /** Added by `run` or `map`, whose caller gets its error. */
  awaited?: true;
  /** Added by `stream`, whose caller reads its items. */
  streamed?: true;
  /** Its record must outlast `keep: { count: 0 }`, because its id is the caller's own. */
  named?: true;
  /** Added by `job.run` or `job.runMany`, and cancelled with its parent. */
  child?: true;
  /** Added with `debounce`. */
  debounced?: true;
  /** Its data is the output of its schema. */
  validated?: true;
  /** It may run for as long as the process does, so it must not take the last thread. */
  resident?: true;
  scheduledFor?: number;
  /** The schedule of a run that was started by hand. A tick's run has it in its id. */
  scheduleId?: string;
  /** W3C trace context. */
  trace?: Record<string, string>;
  captured?: Captured;
}

/** All that decides how one job is run. */
export interface Policy extends StoredOptions {
  timeout: number;
  grace: number;
  attempts: number;
  backoff: CheckedBackoff | BackoffFunction;
}

/** Merges options, the later over the earlier, and keeps only those that a record stores. */
export function mergeOptions(...layers: (StoredOptions | undefined)[]): StoredOptions {
  const merged: StoredOptions = {};
  for (const layer of layers) {
    if (layer?.timeout !== undefined) merged.timeout = layer.timeout;
    if (layer?.grace !== undefined) merged.grace = layer.grace;
    if (layer?.attempts !== undefined) merged.attempts = layer.attempts;
    if (layer?.backoff !== undefined) merged.backoff = layer.backoff;
  }
  return merged;
}

/** A backoff function is left out, and the worker's own copy of the definition supplies it again. */
export function encodeOptions(options: StoredOptions): string {
  const text = JSON.stringify(options);
  return text === '{}' ? '' : text;
}

/** `local` is what this process knows: its defaults, the queue's options and the definition's. */
export function policyOf(options: string, local: StoredOptions): Policy {
  const stored: StoredOptions = options ? JSON.parse(options) : {};
  return { timeout: 600_000, grace: 250, attempts: stored.awaited ? 1 : 3, backoff: {}, ...local, ...stored };
}
