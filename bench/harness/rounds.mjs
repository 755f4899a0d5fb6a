import { fork } from 'node:child_process';

/**
 * Measures each contender once a round, each time in a new process. Every round starts with a different
 * contender, so that drift in the machine's speed falls on all alike.
 */
export async function runRounds({ suiteUrl, scenario, contenders, context, rounds, nodeFlags, signal }) {
  const entries = contenders.map((contender) => ({ contender, values: [], failed: false }));
  for (let round = 0; round < rounds; round++) {
    for (let turn = 0; turn < entries.length && !signal.aborted; turn++) {
      const entry = entries[(round + turn) % entries.length];
      if (entry.failed) continue;
      const order = { suiteUrl, scenario: scenario.name, contender: entry.contender.name, context };
      const value = await measureInProcess(order, [...(scenario.nodeFlags ?? []), ...nodeFlags], signal);
      if (Number.isFinite(value)) entry.values.push(value);
      else entry.failed = true;
    }
  }
  return entries;
}

/** Resolves to the figure, or to nothing if the process failed. */
function measureInProcess(order, execArgv, signal) {
  const child = fork(new URL('./measure.mjs', import.meta.url), [JSON.stringify(order)], {
    execArgv,
    signal,
    killSignal: 'SIGKILL',
    // Whatever a contender prints stays out of the Markdown.
    stdio: ['ignore', process.stderr, process.stderr, 'ipc'],
  });
  return new Promise((resolve) => {
    let value;
    child.on('message', (message) => {
      value = message.figure ?? value;
    });
    child.on('error', () => resolve());
    child.on('close', (code, killedBy) => {
      if (code === 0 && value !== undefined) return resolve(value);
      console.error(
        `${order.contender} failed at "${order.scenario}": it ended with ${killedBy ?? `code ${code}`}.`,
      );
      resolve();
    });
  });
}
