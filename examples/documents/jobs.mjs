import { defineJob } from 'threadmill';

export const readPage = defineJob({
  name: 'read page',
  queue: 'pages',
  run({ number, text }) {
    console.log(`worker ${process.pid} reads page ${number}`);
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 800); // holds its thread, as OCR would
    return { words: text.trim().split(/\s+/).length, worker: process.pid };
  },
});

// After each wait or crash this runs again from the top, and what has been stored returns at once.
export const publish = defineJob({
  name: 'publish',
  runIn: 'main',
  async run(document, job) {
    const pages = await job.step('split', () => {
      console.log(`worker ${process.pid} splits the document`);
      const lines = document.split('\n').filter((line) => line.trim());
      return lines.map((text, index) => ({ number: index + 1, text }));
    });

    // `job.runMany` would do this as one step. With a step for each page, the browser sees each one end.
    let done = 0;
    const read = await Promise.all(
      pages.map(async (page) => {
        const result = await job.run(`page ${page.number}`, readPage, page);
        job.progress((100 * ++done) / pages.length);
        return result;
      }),
    );

    const verdict = await job.waitFor('verdict', { timeout: '3d' });
    if (!verdict?.value?.approved) return 'not approved';

    return job.step('publish', () => {
      console.log(`worker ${process.pid} publishes the document`);
      return `published ${read.reduce((sum, page) => sum + page.words, 0)} words`;
    });
  },
});
