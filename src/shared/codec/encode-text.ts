import { inspect, types as util } from 'node:util';
import { handleKindOf } from './handles.js';
import { TAG, TYPE_TAG } from './payload.js';
import { type EncodedValue, NO_TYPES, type Types } from './types.js';
import { Unstorable } from './unstorable.js';
import { type Binary, notData, partsOf, storedAs, Walk, within } from './walk.js';

/** Takes a snapshot as text, which a store can hold. Throws `Unstorable`. */
export function encodeText(value: unknown, types = NO_TYPES): string {
  return value === undefined ? '' : new TextWalk().text(value, 0, types);
}

const tagged = (kind: string, of?: unknown) => ({ [TAG]: kind, of });

/** It returns plain data untouched, and copies only what leads to a tagged value. */
export class TextWalk extends Walk<unknown> {
  text(value: unknown, depth: number, types: Types): string {
    this.types = types;
    const tree = this.root(value, depth);
    return JSON.stringify(tree === value ? value : tagged('value', tree));
  }

  protected walk(value: unknown, depth: number): unknown {
    this.count(typeof value === 'string' ? value.length : 8);
    switch (typeof value) {
      case 'string':
      case 'boolean':
        return value;
      case 'number':
        return Number.isFinite(value) && !Object.is(value, -0) ? value : tagged('number', inspect(value));
      case 'undefined':
        return tagged('undefined');
      case 'bigint':
        return tagged('BigInt', String(value));
      case 'object':
        return value === null ? null : this.container(value, depth + 1);
      default:
        throw notData(value);
    }
  }

  private container(value: object, depth: number): unknown {
    if (depth >= this.suspectDepth) this.checkDepth(value, depth);
    const typed = this.asTyped(value);
    if (typed) return this.typed(typed, depth);
    if (Array.isArray(value)) return this.array(value, depth);
    const kind = storedAs(value);
    switch (kind) {
      case 'fields':
        return this.fields(value as Record<string, unknown>, depth);
      case 'Date':
        return tagged(kind, Date.prototype.toJSON.call(value));
      case 'Map':
      case 'Set':
        return tagged(kind, this.array([...(value as Iterable<unknown>)], depth));
      case 'RegExp':
        return tagged(kind, [(value as RegExp).source, (value as RegExp).flags]);
      case 'URL':
        return tagged(kind, (value as URL).href);
      case 'binary':
        return this.binary(value as Binary);
      case 'Error':
        return this.error(value as Error, depth);
      case 'encoded':
        return this.typed(value as EncodedValue, depth);
      case 'handle':
        throw new Unstorable('', `is a ${handleKindOf(value)}, which cannot leave this process`);
    }
  }

  private typed({ type, value }: EncodedValue, depth: number): unknown {
    return tagged(TYPE_TAG + type, this.walk(value, depth));
  }

  private array(items: unknown[], depth: number): unknown[] {
    this.countHoles(items);
    let copy = items;
    for (let index = 0; index < items.length; index++) {
      const item = items[index];
      const tree = this.child(item, index, depth);
      if (tree === item) continue;
      if (copy === items) copy = Array.from(items);
      copy[index] = tree;
    }
    return copy;
  }

  private fields(fields: Record<string, unknown>, depth: number): unknown {
    let copy = fields;
    let looksTagged = false;
    for (const key in fields) {
      // biome-ignore lint/suspicious/noPrototypeBuiltins: within `for in` V8 makes this free, but only if it is spelled out
      if (!Object.prototype.hasOwnProperty.call(fields, key)) continue;
      const field = fields[key];
      const tree = this.child(field, key, depth);
      if (key === TAG) looksTagged = true;
      if (tree === field) continue;
      if (copy === fields) copy = { ...fields };
      copy[key] = tree;
    }
    return looksTagged ? tagged('Object', Object.entries(copy)) : copy;
  }

  private child(value: unknown, key: string | number, depth: number): unknown {
    try {
      return this.walk(value, depth);
    } catch (error) {
      throw within(key, error);
    }
  }

  /** An error keeps the fields that can be stored: a failure must never be hidden by a second one. */
  private error(error: Error, depth: number): unknown {
    if (this.ancestors?.slice(0, depth).includes(error)) return null;
    this.checkDepth(error, depth);
    const keys = new Set(['name', 'message', 'stack', 'code', ...Object.getOwnPropertyNames(error)]);
    const fields: [string, unknown][] = [];
    for (const key of keys) {
      const size = this.size;
      try {
        const field: unknown = Reflect.get(error, key);
        if (field !== undefined) fields.push([key, this.walk(field, depth)]);
      } catch {
        this.size = size;
      }
    }
    return tagged('Error', Object.fromEntries(fields.filter(([key]) => key !== TAG)));
  }

  private binary(value: Binary): unknown {
    const { kind, buffer, start, length } = partsOf(value);
    if (util.isSharedArrayBuffer(buffer))
      throw new Unstorable('', 'is shared memory, which cannot leave this process');
    this.count(length);
    return tagged(kind, Buffer.from(buffer, start, length).toString('base64'));
  }
}
