import { types as util } from 'node:util';
import type { MessagePort } from 'node:worker_threads';
import { copyBytes } from './binary.js';
import { takeBlock } from './blocks.js';
import { TextWalk } from './encode-text.js';
import { handleKindOf, isPort } from './handles.js';
import { LARGE_BYTES, type Movable, type Payload } from './payload.js';
import { Shape } from './shapes.js';
import { CLASSES, LONG_VALUE, Make, Op } from './tape.js';
import { TapeWriter } from './tape-writer.js';
import { type EncodedValue, NO_TYPES, type Types } from './types.js';
import { Unstorable } from './unstorable.js';
import { type Binary, notData, partsOf, storedAs, Walk, within } from './walk.js';

export type Transferable = ArrayBuffer | ArrayBufferView | MessagePort;

/** Buffers and ports to move: these, or with `true` every one in the value. */
export type Transfer = true | readonly Transferable[];

/** Moves every port, and no buffer. */
export const ALL_PORTS: Transfer = [];

/** A getter in a value may take a snapshot of its own, and then needs another walk. */
let spare: TapeWalk | undefined;
let tapes = 0;

/**
 * Takes a snapshot for use within this process. Buffers to move stay attached until it is posted or `detach`ed.
 * With `inBlocks`, large buffers are copied into memory that `releaseBlocks` can give back. Throws `Unstorable`.
 */
export function encode(value: unknown, types = NO_TYPES, transfer?: Transfer, inBlocks = false): Payload {
  if (value === undefined) return '';
  const walk = spare ?? new TapeWalk();
  spare = undefined;
  const payload = walk.payload(value, types, transfer, inBlocks);
  spare = walk;
  return payload;
}

/** Takes the buffers that a snapshot moves away from their owner. */
export function detach(payload: Payload): Payload {
  if (typeof payload === 'string' || payload.moved.length === 0) return payload;
  const from = [...payload.moved];
  const moved = structuredClone(from, { transfer: from });
  const attachments = payload.attachments.map((each) => moved[from.indexOf(each as Movable)] ?? each);
  return { ...payload, attachments, moved };
}

/** A list of at least this many numbers travels as one block. */
const MANY_NUMBERS = 256;

const hasToJson = (value: { toJSON?: unknown }): boolean => typeof value.toJSON === 'function';

class TapeWalk extends Walk<void> {
  private readonly tape = new TapeWriter();
  private id = 0;
  private empty = Shape.empty;
  private shapes = 0;
  private transfer: Transfer | undefined = undefined;
  private inBlocks = false;
  private moving: Set<Movable> | undefined = undefined;

  /** A walk that has thrown is of no further use. */
  payload(value: unknown, types: Types, transfer: Transfer | undefined, inBlocks: boolean): Payload {
    this.id = ++tapes;
    this.empty = Shape.empty;
    this.shapes = this.size = 0;
    this.types = types;
    this.transfer = transfer;
    this.inBlocks = inBlocks;
    this.tape.begin();
    this.root(value, 0);
    const payload = this.tape.end(this.moving);
    this.types = NO_TYPES;
    this.transfer = this.moving = this.ancestors = this.encoded = undefined;
    return payload;
  }

  protected walk(value: unknown, depth: number): void {
    const { tape } = this;
    this.count(typeof value === 'string' ? value.length : 8);
    if (typeof value === 'string') tape.string(value);
    else if (typeof value === 'number') tape.number(value);
    else if (typeof value === 'boolean') tape.op(Op.Constant, value ? 3 : 2);
    else if (value === undefined || value === null) tape.op(Op.Constant, value === null ? 1 : 0);
    else if (typeof value === 'object') this.container(value, depth + 1);
    else if (typeof value === 'bigint') {
      tape.string(String(value));
      tape.op(Op.Make, Make.BigInt);
    } else throw notData(value);
  }

  private container(value: object, depth: number): void {
    if (depth >= this.suspectDepth) this.checkDepth(value, depth);
    const typed = this.asTyped(value);
    if (typed) return void this.typed(typed, depth);
    const kind = Array.isArray(value) ? 'list' : storedAs(value);
    // One with a hidden `toJSON` must come out as it does on a store.
    if (kind === 'fields' && !hasToJson(value)) this.fields(value as Record<string, unknown>, depth);
    else if (kind === 'list' && !hasToJson(value)) this.array(value as unknown[], depth);
    else if (kind === 'binary') this.binary(value as Binary);
    else if (kind === 'Date') {
      this.tape.number(Date.prototype.getTime.call(value));
      this.tape.op(Op.Make, Make.Date);
    } else if (kind === 'Map' || kind === 'Set') {
      this.array([...(value as Iterable<unknown>)], depth);
      this.tape.op(Op.Make, Make[kind]);
    } else if (kind === 'encoded') this.typed(value as EncodedValue, depth);
    else if (kind === 'handle') this.handle(value);
    else {
      this.walk(new TextWalk().text(value, depth - 1, this.types), depth);
      this.tape.op(Op.Make, Make.FromText);
    }
  }

  private typed({ type, value }: EncodedValue, depth: number): void {
    this.tape.string(type);
    this.walk(value, depth);
    this.tape.op(Op.List, 2);
    this.tape.op(Op.Make, Make.Typed);
  }

  private handle(value: object): void {
    const { tape, transfer } = this;
    if (isPort(value)) {
      if (transfer !== true && transfer !== ALL_PORTS && !transfer?.includes(value))
        throw new Unstorable(
          '',
          'is a MessagePort, which can only be moved, with "transfer" or job.transfer',
        );
      this.moving = (this.moving ?? new Set()).add(value);
      return void tape.attach(value);
    }
    tape.attach(cloneOf(value));
    if (handleKindOf(value) !== 'File') return;
    // Some versions of Node.js clone a File as a Blob.
    tape.string((value as File).name);
    tape.number((value as File).lastModified);
    tape.op(Op.List, 3);
    tape.op(Op.Make, Make.File);
  }

  private array(items: readonly unknown[], depth: number): void {
    const { length } = items;
    if (length >= MANY_NUMBERS) {
      this.countHoles(items);
      if (this.numbers(items)) return;
    }
    let index = 0;
    try {
      for (; index < length; index++) this.walk(items[index], depth);
    } catch (error) {
      throw within(index, error);
    }
    this.tape.op(Op.List, length);
  }

  /** Returns false if some item is not a number. */
  private numbers(items: readonly unknown[]): boolean {
    if (items.includes(undefined) || !items.every(isNumber)) return false;
    this.count(8 * items.length);
    const block = this.allocate(8 * items.length);
    new Float64Array(block, 0, items.length).set(items);
    this.tape.attach(block);
    this.tape.op(Op.Numbers, items.length);
    return true;
  }

  private fields(fields: Record<string, unknown>, depth: number): void {
    let shape = this.empty;
    for (const key in fields) {
      // biome-ignore lint/suspicious/noPrototypeBuiltins: within `for in` V8 makes this free, but only if it is spelled out
      if (!Object.prototype.hasOwnProperty.call(fields, key)) continue;
      shape = shape.with(key);
      try {
        this.walk(fields[key], depth);
      } catch (error) {
        throw within(key, error);
      }
    }
    if (shape.tape === this.id) return void this.tape.op(Op.Object, shape.number);
    shape.tape = this.id;
    shape.number = this.shapes++;
    this.tape.string(shape.label);
    this.tape.op(Op.NewShape, 0);
  }

  private binary(value: Binary): void {
    const { tape } = this;
    const { kind, buffer, start, length } = partsOf(value);
    const index = CLASSES.indexOf(kind);
    if (index < 0) tape.string(kind);
    else tape.number(index);
    if (util.isSharedArrayBuffer(buffer) || this.moves(value, buffer)) {
      tape.attach(buffer);
      tape.number(start);
      tape.number(length);
      return void tape.op(Op.View, 0);
    }
    this.count(length);
    const bytes = new Uint8Array(buffer, start, length);
    if (length < LONG_VALUE) return void tape.bytes(bytes);
    const copy = this.allocate(length);
    copyBytes(bytes, Buffer.from(copy));
    tape.attach(copy);
    tape.op(Op.Copy, length);
  }

  private allocate(length: number): ArrayBufferLike {
    return (
      (this.inBlocks && length >= LARGE_BYTES && takeBlock(length)) || Buffer.allocUnsafeSlow(length).buffer
    );
  }

  /** Notes a buffer that is to be moved, and says whether it is one. */
  private moves(value: Binary, buffer: ArrayBuffer): boolean {
    const { transfer } = this;
    // A Buffer that is part of a larger one may share it with unrelated Buffers, through Node's pool.
    if (!transfer || (Buffer.isBuffer(value) && value.byteLength < buffer.byteLength)) return false;
    const isListed = (each: Transferable) => (ArrayBuffer.isView(each) ? each.buffer : each) === buffer;
    if (transfer !== true && !transfer.some(isListed)) return false;
    this.moving = (this.moving ?? new Set()).add(buffer);
    return true;
  }
}

/** The clone shares its contents. Making it shows now, and not in the scheduler, whether a thread can be given it. */
function cloneOf(handle: object): object {
  const kind = handleKindOf(handle);
  try {
    const clone = structuredClone(handle);
    if (handleKindOf(clone)) return clone;
  } catch {}
  const which = kind === 'WebAssembly.Memory' ? 'is not shared' : "is backed by a file, or is not Node's own";
  throw new Unstorable('', `is a ${kind} that ${which}`);
}

const isNumber = (item: unknown): item is number => typeof item === 'number';
