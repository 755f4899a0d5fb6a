import { createHash } from 'node:crypto';
import { brotliCompressSync, constants } from 'node:zlib';

const PATHS = ['/', '/cart', '/checkout', '/search', '/account', '/api/orders', '/api/stock'];

/** Makes up one day of a web server's log, always the same for that day, and compresses it. */
export function compressLog(day) {
  let state = day + 1;
  function below(limit) {
    state = (state * 48_271) % 2_147_483_647;
    return state % limit;
  }
  const line = () => `10.0.${below(8)}.${below(256)} GET ${PATHS[below(PATHS.length)]} 200 ${below(900)}ms\n`;
  const log = Array.from({ length: 2500 }, line).join('');
  const packed = brotliCompressSync(log, { params: { [constants.BROTLI_PARAM_QUALITY]: 11 } });
  return {
    before: log.length,
    after: packed.length,
    sha256: createHash('sha256').update(packed).digest('hex'),
  };
}
