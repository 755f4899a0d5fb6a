/** The SHA-256 of a text. `node:crypto` takes milliseconds to load, so it is loaded on first use. */
export const digest = (text: string, encoding: 'base64url' | 'hex' = 'base64url'): string =>
  process.getBuiltinModule('node:crypto').createHash('sha256').update(text).digest(encoding);
