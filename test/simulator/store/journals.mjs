import { isFinal } from './job.mjs';

/** The seam's `Journals`. A journal is a field of its job, and so goes with it. */
export class Journals {
  constructor(store) {
    this.store = store;
  }

  write(writes) {
    return writes.flatMap((write) => {
      const job = this.store.leased(write.job);
      if (!job) return [write.job.id];
      this.append(job, write);
      return [];
    });
  }

  append(job, { entries, drop, taken, resetsAttempts, resetsLost }) {
    const journal = journalOf(job);
    for (const { number, text } of entries) journal.entries.set(number, text);
    for (const number of drop) journal.entries.delete(number);
    journal.taken = Math.max(journal.taken, taken);
    if (resetsAttempts) job.attempts = 0;
    if (resetsLost) job.lost = 0;
  }

  post(posts, most) {
    return posts.map(({ id, key, text }) => {
      const job = this.store.jobs.get(id);
      if (!job) return 'unknown';
      if (job.journal?.events.has(key)) return 'posted';
      if (isFinal(job)) return 'finished';
      const { events, taken } = journalOf(job);
      if (events.size - taken >= most) return 'full';
      events.set(key, { number: events.size + 1, text });
      this.wakeIfMet(job);
      return 'posted';
    });
  }

  read(queries, bytes) {
    return queries.map(({ id, afterEntry, afterEvent }) => {
      const journal = this.store.jobs.get(id)?.journal;
      if (!journal) return undefined;
      const entries = Array.from(journal.entries, ([number, text]) => ({ number, text }));
      const wanted = {
        entries: entries.filter(({ number }) => number > afterEntry).sort((a, b) => a.number - b.number),
        events: [...journal.events.values()].slice(afterEvent),
      };
      const page = { entries: [], events: [], more: false, ended: journal.ended };
      let size = 0;
      for (const part of ['entries', 'events']) {
        for (const entry of wanted[part]) {
          if (size >= bytes) return { ...page, more: true };
          page[part].push({ ...entry });
          size += Buffer.byteLength(entry.text);
        }
      }
      return page;
    });
  }

  suspended(job, wake) {
    job.journal.wake = wake;
    this.wakeIfMet(job);
  }

  gotData(job) {
    if (!job.journal?.wake) return;
    job.journal.wake = undefined;
    if (job.state !== 'delayed') return;
    job.dueBy = 0;
    job.dueAt = this.store.now();
    this.store.release(job);
  }

  childEnded(child) {
    const parent = this.store.jobs.get(child.parent);
    if (!parent?.journal) return;
    parent.journal.ended++;
    this.wakeIfMet(parent);
  }

  wakeIfMet(job) {
    const { wake, events, ended } = job.journal;
    if (job.state !== 'delayed' || !wake || (events.size < wake.events && ended < wake.children)) return;
    job.journal.wake = undefined;
    job.dueAt = this.store.now();
    this.store.release(job);
  }
}

/** Its entries are by number, and its events by key. */
function journalOf(job) {
  job.journal ??= { entries: new Map(), events: new Map(), taken: 0, ended: 0, wake: undefined };
  return job.journal;
}
