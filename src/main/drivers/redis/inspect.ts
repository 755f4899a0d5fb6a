import { StoreError } from '../../../shared/errors.js';
import type { Connection } from './connection.js';
import { FORMAT } from './layout.js';
import { bareScript } from './script.js';

// A script, so that on a cluster it reaches the node with our keys. INFO works where hosts disable CONFIG.
const INSPECT = bareScript(`
  local meta = KEYS[1]
  if redis.call('HEXISTS', meta, 'format') == 0 then redis.call('HSET', meta, 'format', ${FORMAT}) end
  return {
    redis.call('HGET', meta, 'format'),
    string.match(redis.call('INFO', 'server'), 'redis_version:(%S+)'),
    string.match(redis.call('INFO', 'memory'), 'maxmemory_policy:(%S+)'),
  }`);

/** Marks a new store with its format, and refuses one that cannot be trusted with jobs. */
export async function inspect(redis: Connection): Promise<void> {
  const [format, version, policy] = await redis.run<[string, string, string?]>(INSPECT, {});
  const refuse = (why: string): never => {
    throw new StoreError(`${redis.label} ${why}`, { transient: false });
  };
  if (Number.parseInt(version, 10) < 7) refuse(`is version ${version}. threadmill needs 7.0 or later.`);
  if (Number(format) > FORMAT) {
    refuse(
      `holds jobs in format ${format}, which is newer than this threadmill's ${FORMAT}. Upgrade threadmill.`,
    );
  }
  // The "volatile" policies evict only keys that expire, and none of ours does.
  if (policy?.startsWith('allkeys')) {
    refuse(
      `has the maxmemory-policy "${policy}", which deletes jobs when memory runs out. ` +
        'Run "CONFIG SET maxmemory-policy noeviction", and set the same in redis.conf or your host\'s settings.',
    );
  }
}
