import fc from 'fast-check';
import { expect, test } from 'vitest';
import { ReplyReader } from '../../../src/main/drivers/faktory/replies.ts';

const RUNS = { seed: 7419, numRuns: 1000 };

const anyText = fc.string({ unit: fc.constantFrom('\r', '\n', '$', '-', '+', '1', 'é', '🧵', '\0') });
const aLine = anyText.map((text) => text.replace(/[\r\n]/g, ''));

const aReply = fc.oneof(
  aLine.map((text) => ({ wire: `+${text}\r\n`, reply: { ok: true, text } })),
  aLine.map((text) => ({ wire: `-${text}\r\n`, reply: { ok: false, text } })),
  anyText.map((text) => ({ wire: `$${Buffer.byteLength(text)}\r\n${text}\r\n`, reply: { ok: true, text } })),
  fc.constant({ wire: '$-1\r\n', reply: { ok: true, text: null } }),
);

const chunkSizes = fc.array(fc.integer({ min: 1, max: 9 }), { minLength: 1 });

/** The replies in some bytes, or the reader's complaint, when they come in chunks of these sizes. */
function read(bytes, sizes) {
  const reader = new ReplyReader();
  const replies = [];
  try {
    for (let from = 0, turn = 0; from < bytes.length; turn++) {
      const to = from + sizes[turn % sizes.length];
      replies.push(...reader.read(bytes.subarray(from, to)));
      from = to;
    }
    return replies;
  } catch (error) {
    return error.message;
  }
}

test('replies are read whole, wherever the chunks end', () => {
  const holds = fc.property(fc.array(aReply), chunkSizes, (sent, sizes) => {
    expect(read(Buffer.from(sent.map(({ wire }) => wire).join('')), sizes)).toEqual(
      sent.map(({ reply }) => reply),
    );
  });
  fc.assert(holds, RUNS);
});

test('damaged replies are read or refused, alike for any chunks', () => {
  const holds = fc.property(
    fc.array(aReply, { minLength: 1 }),
    fc.nat(),
    fc.nat(255),
    chunkSizes,
    (sent, at, byte, sizes) => {
      const bytes = Buffer.from(sent.map(({ wire }) => wire).join(''));
      bytes[at % bytes.length] = byte;
      const outcome = read(bytes, sizes);
      expect(outcome).toEqual(read(bytes, [bytes.length]));
      if (!Array.isArray(outcome)) expect(outcome).toMatch(/^a (reply|line) /);
    },
  );
  fc.assert(holds, RUNS);
});
