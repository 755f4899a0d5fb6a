import { StoreError } from '../../../shared/errors.js';
import { persist } from '../../runtime/retry-transient.js';
import type { Database, Session } from './database.js';
import { INSUFFICIENT_PRIVILEGE, LOCK_NOT_AVAILABLE, sqlState } from './failure.js';
import { VERSION_1 } from './migrations/version-1.js';
import { VERSION_2 } from './migrations/version-2.js';
import { contentOf } from './schema.js';
import { FUNCTIONS } from './sql/index.js';

/** The entry at index n takes the tables from version n to the next. A released entry never changes. */
const MIGRATIONS = [VERSION_1, VERSION_2];

const OLDEST_SERVER = 130000;

/**
 * Workers queue up behind an upgrade that waits for a table, so it soon gives way and starts again. That is
 * also before the server looks for deadlocks, which could end a user's transaction.
 */
const LOCK_TIMEOUT = '200ms';

const refusal = ({ label }: Database, reason: string, transient = false): StoreError =>
  new StoreError(`${label} cannot be used: ${reason}`, { transient });

/** Creates or upgrades the schema. If it is current already, this needs no right but to read. */
export async function migrate(database: Database, patience: number): Promise<void> {
  const { version } = await database.session((query) => inspect(query, database));
  if (version === MIGRATIONS.length) return;
  await persist(
    () => database.session((query) => upgrade(query, database)),
    (error, failingFor) => sqlState(error) === LOCK_NOT_AVAILABLE && failingFor < patience,
  ).catch((error) => {
    const needed = `the schema "${database.schema}" has to be upgraded to version ${MIGRATIONS.length}`;
    if (sqlState(error) === LOCK_NOT_AVAILABLE) {
      throw refusal(
        database,
        `${needed}, and an open transaction, a dump or a vacuum holds its tables. Start again when that has ended.`,
        true,
      );
    }
    if (sqlState(error) !== INSUFFICIENT_PRIVILEGE) throw error;
    throw refusal(
      database,
      version > 0
        ? `${needed}, which this role may not do. First start a process with the role that owns it.`
        : `this role may not set up the schema "${database.schema}". Have the database's owner run ` +
            `CREATE SCHEMA ${database.quotedSchema} AUTHORIZATION <this role>, or grant it CREATE on the schema if that exists.`,
    );
  });
}

async function upgrade(query: Session, database: Database): Promise<void> {
  // The time limit frees the lock if this process freezes while it holds it.
  await query(`
    BEGIN ISOLATION LEVEL READ COMMITTED;
    SET LOCAL idle_in_transaction_session_timeout = '15s';
    SET LOCAL search_path = ${database.quotedSchema}, pg_temp`);
  await query('SELECT pg_advisory_xact_lock(hashtextextended($1, 0))', [`${database.schema} migrate`]);
  const { exists, version } = await inspect(query, database);
  if (!exists) await query(`CREATE SCHEMA ${database.quotedSchema}`);
  if (version === 0) {
    await query(
      'CREATE TABLE migrations (version integer PRIMARY KEY, applied_at timestamptz DEFAULT now())',
    );
  }
  const steps = MIGRATIONS.map(
    (step, index) => `${step} INSERT INTO migrations VALUES (${index + 1});`,
  ).slice(version);
  // One message, so that no lock is held while this process or the network is slow.
  const changes =
    steps.length > 0 ? `SET LOCAL lock_timeout = '${LOCK_TIMEOUT}'; ${steps.join('')} ${FUNCTIONS}` : '';
  await query(`${changes} COMMIT`);
}

async function inspect(query: Session, database: Database) {
  const { schema, quotedSchema } = database;
  const refuse = (reason: string): never => {
    throw refusal(database, reason);
  };
  const [[server, encoding, content] = []] = await query(
    `SELECT current_setting('server_version_num'), current_setting('server_encoding'), ${contentOf('$1')}`,
    [schema],
  );
  if (Number(server) < OLDEST_SERVER) refuse('threadmill needs PostgreSQL 13 or later.');
  if (encoding !== 'UTF8' && encoding !== 'SQL_ASCII') {
    refuse(`its encoding, ${encoding}, cannot hold all text. Use a database with the encoding UTF8.`);
  }
  if (content === 'other tables') {
    refuse(`the schema "${schema}" holds other tables. Give threadmill a schema of its own.`);
  }
  const [[stored] = []] =
    content === 'store' ? await query(`SELECT max(version) FROM ${quotedSchema}.migrations`) : [];
  const version = Number(stored ?? 0);
  if (version > MIGRATIONS.length) {
    refuse(
      `the schema "${schema}" has version ${version}, which is newer than the ${MIGRATIONS.length} ` +
        'that this threadmill knows. Upgrade threadmill.',
    );
  }
  return { exists: content !== null, version };
}
