import { copyOf } from './job.mjs';

const settlementOf = (each) => {
  const { state, delay, group, attempts, started, startedAt, finishedAt, result, error, trail, discard } =
    each;
  const job = { id: each.job.id, token: each.job.token };
  return {
    job,
    state,
    delay,
    wake: each.wake && { ...each.wake },
    group,
    attempts,
    started,
    startedAt,
    finishedAt,
    result,
    error,
    trail,
    discard,
  };
};

const reportOf = ({ job: { id, token }, startedAt, trail }) => ({ job: { id, token }, startedAt, trail });

const writeOf = ({ job: { id, token }, ...rest }) => ({ job: { id, token }, ...structuredClone(rest) });

const newJobOf = (job) =>
  Object.assign(copyOf(job), {
    delay: job.delay,
    children: job.children,
    rerun: job.rerun,
    debounce: job.debounce,
  });

/**
 * A `Driver` on a store. `link.call(method, args, commit)` carries each call there and back, and `link.publish`
 * and `link.listen` carry hints. Arguments are copied at the call, as a real driver writes them to its socket.
 */
export function driverOn(store, link, { pollEvery, channel, inOrder }) {
  const via = (target, method, ...args) => link.call(method, args, () => target[method](...args));
  const { records, cells, flow, journals } = store;
  return {
    traits: { label: store.name, durable: true, maxBytes: 2 ** 24, transactions: false, pollEvery, inOrder },
    open: () => link.call('open', [], () => {}),
    close: async (signal) => link.close(signal),
    add(given, { hint, receipt }) {
      const args = [given.map(newJobOf), { receipt: receipt && { ...receipt } }];
      return link.call('add', args, () => {
        const duplicates = store.add(...args);
        if (channel && hint) link.publish(hint);
        return duplicates;
      });
    },
    claim: (claim) =>
      via(store, 'claim', { ...claim, caps: new Map(claim.caps), after: new Map(claim.after) }),
    extend: (reports, lease) => via(store, 'extend', reports.map(reportOf), lease),
    settle: (settlements, parks) => via(store, 'settle', settlements.map(settlementOf), [...parks]),
    poll: (reapBy) => via(store, 'poll', reapBy),
    records: {
      get: (ids, options) => via(records, 'get', [...ids], options),
      list: (query) => via(records, 'list', query),
      count: () => via(records, 'count'),
      lines: (query) => via(records, 'lines', query),
      cancel: (ids, options) => via(records, 'cancel', [...ids], options),
      revive: (ids) => via(records, 'revive', [...ids]),
      remove: (ids) => via(records, 'remove', [...ids]),
      trim: (bound) => via(records, 'trim', bound),
    },
    flow: {
      update: (changes) => via(flow, 'update', [...changes]),
      tenants: (query) => via(flow, 'tenants', query),
      keys: (query) => via(flow, 'keys', query),
    },
    journals: {
      write: (writes) => via(journals, 'write', writes.map(writeOf)),
      post: (posts, most) => via(journals, 'post', structuredClone(posts), most),
      // By another name, since `read` is a call of the cells.
      read(given, bytes) {
        const args = [structuredClone(given), bytes];
        return link.call('readJournals', args, () => journals.read(...args));
      },
    },
    cells: {
      read: (which) => via(cells, 'read', which),
      swap: (changes) => via(cells, 'swap', [...changes]),
    },
    channel: channel
      ? { send: (hint) => link.send(hint), listen: async (listener) => link.listen(listener) }
      : undefined,
  };
}
