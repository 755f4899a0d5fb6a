import { inspect } from 'node:util';

/** The words of a name, however it is written: `SendMail`, `send-mail` or `send mail`. */
const wordsOf = (name: string): string[] =>
  name.replace(/(\p{Ll}|\p{N})(\p{Lu})/gu, '$1 $2').match(/[\p{L}\p{M}\p{N}]+/gu) ?? [];

/** A jobs folder skips what looks like a test, and Windows keeps some names for devices. */
const UNUSABLE = /-(?:test|spec)$|^(?:con|prn|aux|nul|com\d|lpt\d)$/;

/** A file name, without its ending, that holds only letters, digits and hyphens. */
export function fileStemFor(name: string): string {
  const stem = [...wordsOf(name).join('-').toLowerCase()].slice(0, 60).join('') || 'job';
  return UNUSABLE.test(stem) ? `${stem}-job` : stem;
}

function classNameFor(name: string): string {
  const joined = wordsOf(name)
    .map((word) => word.replace(/^./u, (first) => first.toUpperCase()))
    .join('');
  const legal = joined.replace(/\P{ID_Continue}/gu, '');
  return /^\p{ID_Start}/u.test(legal) && !/^(?:Job|Data|Error)$/.test(legal) ? legal : `My${legal || 'Job'}`;
}

const literal = (text: string): string => inspect(text, { breakLength: Infinity, maxStringLength: null });

export const jobFunction = (name: string, typed: boolean): string => `import { defineJob } from 'threadmill';

export default defineJob({
  name: ${literal(name)},
  async run(data${typed ? ': unknown' : ''}, job) {
    job.log('Got', data);
  },
});
`;

export const jobClass = (name: string, typed: boolean): string => `import { Job } from 'threadmill';

export default class ${classNameFor(name)} extends Job${typed ? '<unknown>' : ''} {
  static options = { name: ${literal(name)} };

  async handle() {
    this.job.log('Got', this.data);
  }
}
`;

export const firstJob = (typed: boolean): string => `import { defineJob } from 'threadmill';

export default defineJob({
  name: 'hello',
  async run(data${typed ? ': { name?: string } | undefined' : ''}) {
    return \`Hello, \${data?.name ?? 'world'}!\`;
  },
});
`;

export const FIRST_CONFIG = `import { defineConfig } from 'threadmill';

export default defineConfig({
  jobs: './jobs',
  // A postgres://, redis:// or mongodb:// URL lets many machines share the work.
  connection: 'sqlite:./jobs.db',
});
`;
