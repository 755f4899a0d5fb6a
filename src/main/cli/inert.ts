/** Control characters, line separators, and the marks that reorder the text around them. */
const ACTIVE = /[\p{Cc}\u2028\u2029\u202a-\u202e\u2066-\u2069]/gu;

const spell = (character: string): string =>
  character < ' '
    ? JSON.stringify(character).slice(1, -1)
    : `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;

/** Text as one line that a terminal only shows. Valid JSON stays valid, and means the same. */
export const inert = (text: string): string => text.replace(ACTIVE, spell);

/** Text of several lines. Those after the first are indented, so none can pass for an entry of its own. */
export const inertLines = (text: string, indent = '  '): string =>
  text.replaceAll('\t', '  ').split(/\r?\n/).map(inert).join(`\n${indent}`);

export const jsonLine = (value: unknown): string => inert(JSON.stringify(value));
