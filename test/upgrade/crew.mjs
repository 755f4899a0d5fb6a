import { fork } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';

/** Starts processes of both releases, and keeps what they tell. */
export class Crew {
  /** Each start of a job and each error, with the `release` that it came from. */
  starts = [];
  errors = [];
  #members = [];

  constructor(oldMember, options) {
    this.files = { old: oldMember, new: join(import.meta.dirname, 'member.mjs') };
    this.options = options;
  }

  /** Resolves once its mill is open. With `trap`, the process kills itself there: see trap.cjs. */
  async start(release, work, trap) {
    const env = trap && {
      UPGRADE_TRAP: trap,
      NODE_OPTIONS: `--require ${JSON.stringify(join(import.meta.dirname, 'trap.cjs'))}`,
    };
    const child = fork(this.files[release], [release], {
      serialization: 'advanced',
      env: { ...process.env, ...env },
    });
    const calls = new Map();
    let count = 0;
    const ended = once(child, 'exit').then(([code, signal]) => {
      const error = Object.assign(new Error(`A process ended with ${signal ?? code}.`), { signal });
      for (const { reject } of calls.values()) reject(error);
    });
    child.on('message', ({ number, value, refusal, start, error }) => {
      if (start) this.starts.push({ ...start, release });
      if (error ?? refusal) this.errors.push({ ...(error ?? refusal), release, isEvent: !refusal });
      if (refusal) calls.get(number).reject(Object.assign(new Error(), refusal));
      else calls.get(number)?.resolve(value);
      calls.delete(number);
    });
    const member = {
      call: (path, ...args) =>
        new Promise((resolve, reject) => {
          calls.set(++count, { resolve, reject });
          child.send({ number: count, path, args });
        }),
      kill() {
        child.kill('SIGKILL');
        return ended;
      },
    };
    this.#members.push(member);
    await member.call('open', { ...this.options, work });
    return member;
  }

  stop() {
    return Promise.all(this.#members.map((member) => member.kill()));
  }
}
