import { types as util } from 'node:util';
import { copyOfBytes, toBinary } from './binary.js';
import { decodeText } from './decode-text.js';
import { encodeText } from './encode-text.js';
import { readLatin1, writeLatin1 } from './latin1.js';
import type { Attachment, Payload } from './payload.js';
import { type Layout, layoutOf } from './shapes.js';
import { unstow } from './stow.js';
import { CLASSES, CONSTANTS, isTape, LONG_NUMBER, LONGEST_PIECE, Make, Op } from './tape.js';
import { NO_TYPES, type Types } from './types.js';

/**
 * Makes a fresh value from a snapshot. With `last`, its buffers are handed over instead of copied. Without `types`,
 * values of plugins' types stay encoded.
 */
export function decode(payload: Payload, last = false, types = NO_TYPES.lenient): unknown {
  if (typeof payload === 'string' && !isTape(payload)) return decodeText(payload, types);
  if (typeof payload !== 'string' && payload.stowed)
    return decode(unstow(payload, payload.stowed), true, types);
  const stack: unknown[] = [undefined, undefined, undefined, undefined];
  if (typeof payload === 'string') play(payload, stack, 0, [], NO_ATTACHMENTS, last, types);
  else {
    const layouts: Layout[] = [];
    let depth = 0;
    for (const piece of payload.pieces)
      depth = play(piece, stack, depth, layouts, payload.attachments, last, types);
  }
  return stack[0];
}

/** A snapshot as a store holds it. */
export const asText = (payload: Payload): string => (isText(payload) ? payload : encodeText(decode(payload)));

export const isText = (payload: Payload): payload is string =>
  typeof payload === 'string' && !isTape(payload);

const NO_ATTACHMENTS: readonly Attachment[] = [];

/** The piece that is being read. Strings are copied out of this, since a slice would keep its whole piece alive. */
const bytes = Buffer.allocUnsafeSlow(LONGEST_PIECE);
const view = new DataView(bytes.buffer);

/** Runs one piece of a tape, and returns the depth of the stack. The casts hold for all that `encode` writes. */
function play(
  piece: string,
  stack: unknown[],
  from: number,
  layouts: Layout[],
  attachments: readonly Attachment[],
  last: boolean,
  types: Types,
): number {
  let depth = from;
  writeLatin1(bytes, 0, piece);
  for (let at = 0; at < piece.length; ) {
    const instruction = bytes[at++] as number;
    let number = instruction >> 4;
    if (number === LONG_NUMBER) {
      for (let shift = 0, byte = 128; byte > 127; shift += 7) {
        byte = bytes[at++] as number;
        number += (byte & 127) << shift;
      }
    }
    let value: unknown;
    switch (instruction & 15) {
      case Op.String:
        value = readLatin1(bytes, at, number);
        at += number;
        break;
      case Op.WideString:
        value = bytes.toString('utf16le', at, at + number);
        at += number;
        break;
      case Op.Integer:
        value = number;
        break;
      case Op.NewShape:
      case Op.Object: {
        if ((instruction & 15) === Op.NewShape) number = layouts.push(layoutOf(stack[--depth] as string)) - 1;
        const layout = layouts[number] as Layout;
        depth -= layout.keys.length;
        value = fill(layout, stack, depth);
        break;
      }
      case Op.Constant:
        value = CONSTANTS[number];
        break;
      case Op.Float:
        value = view.getFloat64(at, true);
        at += 8;
        break;
      case Op.List:
        depth -= number;
        value = stack.slice(depth, depth + number);
        break;
      case Op.Negative:
        value = -number;
        break;
      case Op.Make:
        value = make(number, stack[--depth], types);
        break;
      case Op.Attachment:
        value = attachments[number];
        break;
      case Op.Numbers:
        value = numbersIn(new Float64Array(stack[--depth] as ArrayBufferLike, 0, number));
        break;
      case Op.Copy: {
        const buffer = stack[--depth] as ArrayBufferLike;
        const isOurs = last && util.isArrayBuffer(buffer);
        value = toBinary(
          classOf(stack[--depth]),
          isOurs ? buffer : copyOfBytes(new Uint8Array(buffer, 0, number)),
        );
        break;
      }
      case Op.Bytes:
        value = toBinary(classOf(stack[--depth]), copyOfBytes(new Uint8Array(bytes.buffer, at, number)));
        at += number;
        break;
      case Op.View:
        depth -= 4;
        value = toBinary(
          classOf(stack[depth]),
          ...(stack.slice(depth + 1, depth + 4) as [ArrayBufferLike, number, number]),
        );
        break;
      case Op.Start:
        continue;
    }
    stack[depth++] = value;
  }
  return depth;
}

const classOf = (given: unknown): string => (typeof given === 'number' ? CLASSES[given] : given) as string;

function fill({ keys, template }: Layout, stack: readonly unknown[], from: number): object {
  const fields: Record<string, unknown> = template ? { ...template } : {};
  for (let index = 0; index < keys.length; index++) fields[keys[index] as string] = stack[from + index];
  return fields;
}

function make(kind: number, of: unknown, types: Types): unknown {
  switch (kind) {
    case Make.Date:
      return new Date(of as number);
    case Make.Map:
      return new Map(of as [unknown, unknown][]);
    case Make.Set:
      return new Set(of as unknown[]);
    case Make.BigInt:
      return BigInt(of as string);
    case Make.Typed:
      return types.decode(...(of as [string, unknown]));
    case Make.File: {
      const [blob, name, lastModified] = of as [Blob, string, number];
      return new File([blob], name, { type: blob.type, lastModified });
    }
    default:
      return decodeText(of as string, types);
  }
}

function numbersIn(block: Float64Array): number[] {
  const numbers = new Array<number>(block.length);
  for (let index = 0; index < block.length; index++) numbers[index] = block[index] as number;
  return numbers;
}
