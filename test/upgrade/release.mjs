import { execFileSync } from 'node:child_process';
import { copyFileSync, mkdtempSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

/** The commit of 0.1.0, which wrote version 1 of every format. */
export const RELEASE = 'a2bc545';

const root = join(import.meta.dirname, '../..');

/** Builds the release with today's dependencies. Returns a copy of member.mjs, for which `threadmill` is that build. */
export function buildRelease() {
  const folder = mkdtempSync(join(tmpdir(), 'release-'));
  const archive = join(folder, 'release.tar');
  try {
    execFileSync('git', ['archive', '-o', archive, RELEASE, 'package.json', 'scripts', 'src'], { cwd: root });
  } catch (cause) {
    throw new Error(`The commit ${RELEASE} is needed. In a shallow clone, run git fetch --unshallow.`, {
      cause,
    });
  }
  execFileSync('tar', ['-xf', archive], { cwd: folder });
  symlinkSync(join(root, 'node_modules'), join(folder, 'node_modules'));
  execFileSync(process.execPath, ['scripts/build.mjs'], { cwd: folder });
  const member = join(folder, 'member.mjs');
  copyFileSync(join(import.meta.dirname, 'member.mjs'), member);
  return member;
}
