import { createHash } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { promisify } from 'node:util';
import { gzip } from 'node:zlib';
import { headersFor, Reply } from './reply.js';

export const ASSETS = {
  '/': ['index.html', 'text/html'],
  '/app.js': ['app.js', 'text/javascript'],
  '/app.css': ['app.css', 'text/css'],
} as const;

/**
 * The page's URLs are relative, so its own must end in a slash. Only the browser knows whether it does: a
 * router or a proxy in between may have rewritten the path.
 */
const ADD_SLASH =
  "if(!location.pathname.endsWith('/'))location.replace(location.origin+location.pathname+'/'+location.search+location.hash)";

const digestOf = (content: string | Uint8Array) => createHash('sha256').update(content).digest('base64');

const POLICY = [
  "default-src 'none'",
  `script-src 'self' 'sha256-${digestOf(ADD_SLASH)}'`,
  "style-src 'self'",
  "img-src 'self' data:",
  "connect-src 'self'",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
].join('; ');

async function load(path: keyof typeof ASSETS) {
  const [file, type] = ASSETS[path];
  const text = await readFile(new URL(`./dashboard/${file}`, import.meta.url), 'utf8');
  const plain = path === '/' ? text.replace('</title>', `</title><script>${ADD_SLASH}</script>`) : text;
  const headers = {
    ...headersFor(`${type}; charset=utf-8`),
    'cache-control': 'no-cache',
    'content-security-policy': POLICY,
    'referrer-policy': 'same-origin',
    etag: `W/"${digestOf(plain)}"`,
    vary: 'accept-encoding',
  };
  return { plain, zipped: new Uint8Array(await promisify(gzip)(plain)), headers };
}

const loaded = new Map<string, Awaited<ReturnType<typeof load>>>();

/** A file of the dashboard. They hold no data, and need no authentication. */
export async function asset(path: keyof typeof ASSETS, request: Request): Promise<Reply> {
  const file = loaded.get(path) ?? (await load(path));
  loaded.set(path, file);
  if (request.headers.get('if-none-match') === file.headers.etag) return new Reply(304, file.headers, null);
  return /\bgzip\b(?!;q=0(?:,|$))/.test(request.headers.get('accept-encoding') ?? '')
    ? new Reply(200, { ...file.headers, 'content-encoding': 'gzip' }, file.zipped)
    : new Reply(200, file.headers, file.plain);
}
