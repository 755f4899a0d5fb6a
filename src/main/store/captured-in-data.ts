// A rerun replaces a job's data and keeps its options. So what plugins capture at a call with `onDuplicate: 'rerun'`
// travels in the data, or one caller's data would run in another's context. It is a field that decoding ignores.
import { type Payload, TAG } from '../../shared/codec/payload.js';
import type { Captured } from '../../shared/plugins/plugins.js';

const OPENING = `{"${TAG}":"value","captured":`;

export function withCaptured(data: Payload, captured: Captured, durable: boolean): Payload {
  if (typeof data !== 'string') return { ...data, captured };
  if (!durable) return { pieces: [data], attachments: [], moved: [], captured };
  return `${OPENING}${JSON.stringify(captured)}${data && `,"of":${data}`}}`;
}

export function capturedInData(data: Payload): Captured | undefined {
  if (typeof data !== 'string') return data.captured;
  return data.startsWith(OPENING) ? JSON.parse(data).captured : undefined;
}

/** No plugin has this name. */
const STAMP = '';

/** Makes the data of a rerun differ from that of every other, even if the value is the same. */
export const stamped = (captured: Captured | undefined): Captured => ({
  ...captured,
  [STAMP]: Math.random().toString(36).slice(2),
});

/** A job's steps belong to the data with this stamp. `update` keeps it. */
export const stampOf = (data: Payload): string => capturedInData(data)?.[STAMP] ?? '';
