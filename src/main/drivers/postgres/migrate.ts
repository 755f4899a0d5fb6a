import { StoreError } from '../../../shared/errors.js';
import type { Database, Session } from './database.js';
import { ADD } from './sql/add.js';
import { BASICS } from './sql/basics.js';
import { CELLS } from './sql/cells.js';
import { CHANGING } from './sql/changing.js';
import { CLAIM } from './sql/claim.js';
import { COUNTS } from './sql/counts.js';
import { LINES } from './sql/lines.js';
import { POLL } from './sql/poll.js';
import { READING } from './sql/reading.js';
import { SETTLE } from './sql/settle.js';
import { TABLES } from './sql/tables.js';
import { TIDY } from './sql/tidy.js';
import { WIRE } from './sql/wire.js';

/** The entry at index n takes the schema from version n to the next. A released entry never changes. */
const MIGRATIONS = [
  [TABLES, WIRE, BASICS, COUNTS, LINES, ADD, CLAIM, SETTLE, POLL, READING, CHANGING, CELLS, TIDY].join(''),
];

const OLDEST_SERVER = 130000;

/** Creates or upgrades the schema. If it is current already, this needs no right but to read. */
export async function migrate(database: Database): Promise<void> {
  await database.session(async (query) => {
    if ((await inspect(query, database)).version === MIGRATIONS.length) return;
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
    for (const [index, migration] of MIGRATIONS.entries()) {
      if (index >= version) await query(`${migration} INSERT INTO migrations VALUES (${index + 1})`);
    }
    await query('COMMIT');
  });
}

async function inspect(query: Session, { schema, quotedSchema, label }: Database) {
  const refuse = (reason: string): never => {
    throw new StoreError(`${label} cannot be used: ${reason}`, { transient: false });
  };
  const [[server, encoding, exists, occupied, ours] = []] = await query(
    `SELECT current_setting('server_version_num'), current_setting('server_encoding'),
      EXISTS (SELECT FROM pg_namespace WHERE nspname = $1),
      EXISTS (SELECT FROM pg_tables WHERE schemaname = $1),
      (SELECT count(*) = 2 FROM pg_tables WHERE schemaname = $1 AND tablename IN ('migrations', 'tickets'))`,
    [schema],
  );
  if (Number(server) < OLDEST_SERVER) refuse('threadmill needs PostgreSQL 13 or later.');
  if (encoding !== 'UTF8' && encoding !== 'SQL_ASCII') {
    refuse(`its encoding, ${encoding}, cannot hold all text. Use a database with the encoding UTF8.`);
  }
  if (occupied === 't' && ours !== 't') {
    refuse(`the schema "${schema}" holds other tables. Give threadmill a schema of its own.`);
  }
  const [[stored] = []] =
    ours === 't' ? await query(`SELECT max(version) FROM ${quotedSchema}.migrations`) : [];
  const version = Number(stored ?? 0);
  if (version > MIGRATIONS.length) {
    refuse(
      `the schema "${schema}" has version ${version}, which is newer than the ${MIGRATIONS.length} ` +
        'that this threadmill knows. Upgrade threadmill.',
    );
  }
  return { exists: exists === 't', version };
}
