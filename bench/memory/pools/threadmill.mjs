import { createMill } from 'threadmill';

export async function open({ threads, through }) {
  const mill = await createMill({ jobs: new URL('../threads/threadmill.mjs', import.meta.url), threads });
  const resultOf = (handle) => handle.result();
  const calls = {
    run: (task, data, options) => mill.run(task, data, options),
    add: (task, data, options) => mill.add(task, data, options).then(resultOf),
  };
  return { run: calls[through], close: () => mill.close() };
}
