/**
 * Faults that the simulator must catch, each with the `rules` that may report it. A `patch` replaces text in a file of
 * `src` while it is bundled, and fails if the text is not there. A `flaw` damages a store. A fault that few seeds
 * would meet names the `stress` to run under.
 */
export const PLANTED = {
  'permit-kept': {
    rules: ['leak', 'late', 'stuck'],
    patch: {
      file: 'scheduler/job-table.ts',
      from: 'job.permit.release();',
      to: 'if (job.job.attempts === 0) job.permit.release();',
    },
  },
  'wake-up-lost': {
    rules: ['late'],
    patch: {
      file: 'scheduler/announce.ts',
      from: "if (state !== 'waiting') work.due(outcome.delay);",
      to: "if (state === 'retrying');",
    },
  },
  'window-too-short': {
    rules: ['window'],
    patch: { file: 'permits/limit.ts', from: 'per + margin', to: 'per * 0.8' },
  },
  'pause-ignored': {
    rules: ['halted'],
    stress: ['halting'],
    patch: { file: 'permits/cell.ts', from: 'if (byHand) ledger.pausedByHand = true;', to: '' },
  },
  'many-probes': {
    rules: ['halted'],
    stress: ['halting'],
    patch: {
      file: 'permits/ledger.ts',
      from: 'this.allowance.concurrency : 1',
      to: 'this.allowance.concurrency : this.allowance.concurrency',
    },
  },
  'process-not-held': {
    rules: ['lifetime'],
    patch: { file: 'store/results.ts', from: 'if (!waiter.earlier) this.keepAlive.hold();', to: '' },
  },
  'count-not-kept': {
    rules: ['audit'],
    patch: {
      file: 'scheduler/job-table.ts',
      from: 'queue.counts[from]--;',
      to: 'if (from !== Asking) queue.counts[from]--;',
    },
  },
  'captured-dropped': {
    rules: ['captured'],
    patch: { file: 'jobs/part.ts', from: 'undefined, { captured })', to: 'undefined, {})' },
  },
  'stream-retried': {
    rules: ['items'],
    patch: { file: 'executors/feed.ts', from: 'return this.#credit.items > 0;', to: 'return false;' },
  },
  'turn-forgotten': {
    rules: ['turns'],
    stress: ['flowing'],
    patch: { file: 'scheduler/tenant-turns.ts', from: '  turns.set(priority, tenant);', to: '' },
  },
  'expiry-unwatched': {
    rules: ['expiry'],
    stress: ['flowing'],
    patch: { file: 'scheduler/expiry.ts', from: 'job.expiresAt > 0 &&', to: 'false &&' },
  },
  'batch-mixed': {
    rules: ['batch'],
    stress: ['batching', 'flowing'],
    patch: {
      file: 'scheduler/batches/batcher.ts',
      from: 'supply.gatherings.get(terms.key);',
      to: '[...supply.gatherings.values()][0];',
    },
  },
  'batch-stopped-for-one': {
    rules: ['batch'],
    stress: ['batching'],
    patch: {
      file: 'scheduler/batches/batcher.ts',
      from: 'if (batch.count === 0)',
      to: 'if (batch.count === 0 || batch.startedAt)',
    },
  },
  'step-forgotten': {
    rules: ['step-repeated'],
    stress: ['stepping'],
    patch: {
      file: 'steps/steps.ts',
      from: "if (stored && stored.state !== 'waiting')",
      to: "if (stored && stored.state !== 'waiting' && kind !== 'step')",
    },
  },
  'event-kept': {
    rules: ['send'],
    stress: ['stepping'],
    patch: { file: 'steps/journal.ts', from: 'new Set(takenEvents(opened.entries))', to: 'new Set()' },
  },
  'child-unheard': {
    rules: ['unwoken'],
    stress: ['stepping'],
    patch: {
      file: 'scheduler/outcome.ts',
      from: '{ events, children };',
      to: '{ events, children: children + 1 };',
    },
  },
  'added-each-try': {
    rules: ['child-twice'],
    stress: ['stepping'],
    patch: { file: 'steps/calls.ts', from: 'link.steps && scopeOf(link);', to: 'undefined;' },
  },
  'write-unfenced': {
    rules: ['stale-step'],
    stress: ['stepping'],
    flaw({ journals, jobs }) {
      journals.write = (writes) => {
        for (const write of writes)
          if (jobs.has(write.job.id)) journals.append(jobs.get(write.job.id), write);
        return [];
      };
    },
  },
  'key-ignored': {
    rules: ['key-order', 'key-overlap'],
    stress: ['flowing'],
    flaw(store) {
      const { firstInOrder } = store;
      store.firstInOrder = (job) => (job.position % 5 === 0 ? undefined : firstInOrder.call(store, job));
    },
  },
  unfenced: {
    rules: ['stale-outcome'],
    flaw(store) {
      const { leased } = store;
      store.leased = ({ id }) => leased.call(store, { id, token: store.jobs.get(id)?.token });
    },
  },
  'claimed-twice': {
    rules: ['claimed-twice'],
    flaw(store) {
      const { claimable } = store;
      const isFresh = (job) => job.state === 'claimed' && job.position % 7 === 0;
      store.claimable = () => [...claimable.call(store), ...[...store.jobs.values()].filter(isFresh)];
    },
  },
  'blind-swap': {
    rules: ['window', 'concurrency'],
    flaw({ cells }) {
      const { swap } = cells;
      cells.swap = (changes) =>
        swap.call(
          cells,
          changes.map((change) => ({ ...change, expect: undefined })),
        );
    },
  },
};
