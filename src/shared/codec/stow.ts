// History keeps a snapshot just long enough for V8 to copy it twice and then need a full collection to be rid of it.
// So a completed job's record keeps its bytes in a block, which the next record uses again.
import { types } from 'node:util';
import { copyBytes, copyOfBytes } from './binary.js';
import { isBlock, takeBlock } from './blocks.js';
import { isLatin1 } from './latin1.js';
import type { Attachment, Parcel, Payload, Span } from './payload.js';
import { PIECE } from './tape.js';

/**
 * A snapshot of the same value that shares no `ArrayBuffer` with this one, or else this very one. The long strings of
 * data stay as they are: they are the caller's own, which many jobs may share.
 */
export function stow(payload: Payload, role: 'data' | 'result'): Payload {
  if (typeof payload === 'string' || payload.moved.length > 0) return payload;
  const pieces = payload.pieces.length;
  const parts = [...payload.pieces, ...payload.attachments];
  let size = 0;
  const spans = parts.map((part, index): Span | undefined => {
    const start = size;
    if (typeof part === 'string' && (index < pieces || role === 'result')) {
      const encoding = isLatin1(part) ? 'latin1' : 'utf16le';
      size += encoding === 'latin1' ? part.length : 2 * part.length;
      return { start, end: size, encoding };
    }
    if (!types.isArrayBuffer(part)) return undefined;
    size += part.byteLength;
    return { start, end: size, encoding: undefined };
  });
  const block = size >= PIECE && takeBlock(size);
  if (!block) return payload;
  const bytes = Buffer.from(block);
  const attachments: Attachment[] = [block];
  parts.forEach((part, index) => {
    const span = spans[index];
    if (!span) attachments.push(part);
    else if (typeof part === 'string') bytes.write(part, span.start, span.encoding);
    else copyBytes(new Uint8Array(part as ArrayBuffer), bytes, span.start);
  });
  return { pieces: [], attachments, moved: [], captured: payload.captured, stowed: { pieces, spans } };
}

/** A fresh copy of the parcel that was stowed. The casts hold for all that `stow` makes. */
export function unstow({ attachments }: Parcel, { pieces, spans }: NonNullable<Parcel['stowed']>): Parcel {
  const bytes = Buffer.from(attachments[0] as SharedArrayBuffer);
  let next = 1;
  const parts = spans.map((span) => {
    if (!span) return attachments[next++] as Attachment;
    const { start, end, encoding } = span;
    return encoding ? bytes.toString(encoding, start, end) : copyOfBytes(bytes.subarray(start, end));
  });
  return { pieces: parts.slice(0, pieces) as string[], attachments: parts.slice(pieces), moved: [] };
}

/**
 * A record's snapshot in a form that outlasts the release of its blocks, or this very one if it has none. The copy of a
 * block that `encode` took is as long as the block, so data must not be decoded with `last`.
 */
export function outOfBlocks(payload: Payload): Payload {
  if (typeof payload === 'string' || !payload.attachments.some(isBlock)) return payload;
  const { pieces, attachments, moved } = payload.stowed ? unstow(payload, payload.stowed) : payload;
  const copies = attachments.map((each) => (isBlock(each) ? copyOfBytes(new Uint8Array(each)) : each));
  return { pieces, attachments: copies, moved, captured: payload.captured };
}
