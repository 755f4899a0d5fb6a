import { createHash } from 'node:crypto';

/** Numbers from 0 up to 1, the same ones for the same seed. */
export function randomFrom(seed) {
  let drawn = 0;
  return () => createHash('sha1').update(`${seed}:${drawn++}`).digest().readUInt32BE() / 2 ** 32;
}
