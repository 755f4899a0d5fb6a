import { InvalidDataError } from '../errors.js';

/** Below this many bytes, `set` is quicker than a call into Node.js. */
const FEW_BYTES = 4096;

/** Where either side is shared memory, `set` copies word by word, or byte by byte if they are not aligned. */
export function copyBytes(bytes: Uint8Array, target: Buffer, at = 0): void {
  if (bytes.length < FEW_BYTES) target.set(bytes, at);
  else target.fill(bytes, at, at + bytes.length);
}

/** Unlike `ArrayBuffer.slice`, this does not first fill the copy with zeros. */
export function copyOfBytes(bytes: Uint8Array): ArrayBuffer {
  const copy = Buffer.allocUnsafeSlow(bytes.length);
  copyBytes(bytes, copy);
  return copy.buffer;
}

type ViewClass = (new (
  buffer: ArrayBufferLike,
  start: number,
  length: number,
) => unknown) & { BYTES_PER_ELEMENT?: number };

const VIEWS = new Map<string, ViewClass>(
  Object.getOwnPropertyNames(globalThis)
    .filter((name) => /^(?:DataView|(?:Big)?(?:Int|Uint|Float)\d+(?:Clamped)?Array)$/i.test(name))
    .map((name) => [name, Reflect.get(globalThis, name)]),
);

/** A buffer or a view of the class that `kind` names. */
export function toBinary(
  kind: string,
  buffer: ArrayBufferLike,
  start = 0,
  length = buffer.byteLength,
): unknown {
  if (kind === 'ArrayBuffer' || kind === 'SharedArrayBuffer') return buffer;
  if (kind === 'Buffer') return Buffer.from(buffer, start, length);
  const View = VIEWS.get(kind);
  if (!View) throw new InvalidDataError(`Stored data holds an unknown kind of value: ${kind}.`);
  return new View(buffer, start, length / (View.BYTES_PER_ELEMENT ?? 1));
}
