import { strict, strictCalls } from '../../shared/arguments.js';
import type { Mill } from './api.js';

/**
 * Makes a mill's calls refuse the arguments that they would ignore. `register` checks its own, since it reads
 * its caller from the stack, and so do the calls that take either an id or a filter.
 */
export function strictMill(mill: Mill): Mill {
  strictCalls('mill', { run: 3, add: 3, addMany: 3, throttle: 2, emit: 2, schedule: 3, close: 1 }, mill);
  strictCalls('mill', { get: 1, list: 1, result: 1, update: 2, send: 3, steps: 1 }, mill);
  strictCalls('mill', { pause: 1, resume: 1, idle: 1, stats: 0, explain: 1, metrics: 0 }, mill);
  strictCalls('mill', { history: 1, statsByName: 1, backlogs: 1 }, mill);
  strictCalls('mill', { start: 2, count: 1, stop: 1, restart: 2 }, mill);
  strictCalls('mill', { map: 3, stream: 3, buffer: 2, on: 2, watch: 2 }, mill, strict);
  strictCalls('deadLetters', { list: 1, groups: 1 }, mill.deadLetters);
  strictCalls('limits', { set: 3, pause: 2, resume: 2, list: 0 }, mill.limits);
  strictCalls('rules', { load: 1 }, mill.rules);
  strictCalls('rules', { list: 0, match: 2 }, mill.rules, strict);
  strictCalls('schedules', { list: 0, get: 1, remove: 1, pause: 1, resume: 1, runNow: 2 }, mill.schedules);
  strictCalls(
    'presets',
    { set: 2, get: 1, list: 0, count: 0, remove: 1, enable: 1, disable: 1 },
    mill.presets,
  );
  strictCalls('presets', { add: 3, start: 2, stop: 1, restart: 2, countRuns: 1, listRuns: 2 }, mill.presets);
  return mill;
}
