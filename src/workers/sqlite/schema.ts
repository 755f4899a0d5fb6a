import type { Database } from 'better-sqlite3';

// A partial index serves only a query that repeats its condition. These are written with OR because SQLite
// builds a temporary table for a longer IN each time that it changes a row.
export const HOLDS_KEY = `job_key <> '' AND state <> 'completed' AND state <> 'failed'
  AND state <> 'dead' AND state <> 'cancelled'`;
export const IS_TIMED = `(state = 'delayed' OR state = 'retrying')`;
export const IS_HISTORY = `(state = 'completed' OR state = 'failed' OR state = 'cancelled')`;
export const IS_OPEN = 'parked_until = 0 AND position IS NOT NULL';
export const HAS_TURN = `tenant <> '' AND ${IS_OPEN}`;
export const IS_BEHIND = `order_key <> '' AND state = 'blocked'`;
export const HOLDS_ORDER_KEY = `order_key <> '' AND state <> 'blocked' AND state <> 'completed'
  AND state <> 'failed' AND state <> 'cancelled' AND (state <> 'dead' OR hold)`;
export const MAY_EXPIRE = `expires_at <> 0
  AND (state = 'waiting' OR state = 'blocked' OR state = 'delayed' OR state = 'retrying')`;

const REFUSE = `BEGIN
  SELECT raise(ABORT, 'a newer threadmill has migrated its tables. Upgrade threadmill in this process'); END`;

/** Step n leads from version n to n + 1. A released step never changes, nor do the conditions that it uses. */
const MIGRATIONS = [
  `CREATE TABLE threadmill_jobs (
     position    INTEGER PRIMARY KEY,
     id          TEXT NOT NULL UNIQUE,
     name        TEXT NOT NULL,
     queue       TEXT NOT NULL,
     state       TEXT NOT NULL,
     priority    REAL NOT NULL,
     job_group   TEXT NOT NULL,
     job_key     TEXT NOT NULL,
     parent      TEXT NOT NULL,
     awaited     INTEGER,
     spared      INTEGER NOT NULL DEFAULT 0,
     token       TEXT NOT NULL DEFAULT '',
     lease_until INTEGER NOT NULL DEFAULT 0,
     lost        INTEGER NOT NULL DEFAULT 0,
     attempts    INTEGER NOT NULL DEFAULT 0,
     added_at    INTEGER NOT NULL,
     due_at      INTEGER NOT NULL,
     started_at  INTEGER NOT NULL DEFAULT 0,
     finished_at INTEGER NOT NULL DEFAULT 0,
     options     TEXT NOT NULL,
     error       TEXT NOT NULL DEFAULT '',
     trail       TEXT NOT NULL DEFAULT '',
     result      TEXT NOT NULL DEFAULT '',
     next_data   TEXT,
     data        TEXT NOT NULL
   );
   CREATE INDEX threadmill_by_state ON threadmill_jobs (state, queue, name);
   CREATE INDEX threadmill_waiting ON threadmill_jobs (queue, name, job_group, priority DESC)
     WHERE state = 'waiting';
   CREATE INDEX threadmill_timed ON threadmill_jobs (due_at) WHERE ${IS_TIMED};
   CREATE INDEX threadmill_history ON threadmill_jobs (finished_at) WHERE ${IS_HISTORY} AND spared = 0;
   CREATE INDEX threadmill_dead ON threadmill_jobs (finished_at) WHERE state = 'dead' AND spared = 0;
   CREATE INDEX threadmill_children ON threadmill_jobs (parent) WHERE parent <> '';
   CREATE UNIQUE INDEX threadmill_keys ON threadmill_jobs (name, job_key) WHERE ${HOLDS_KEY};

   CREATE TABLE threadmill_groups (
     queue        TEXT NOT NULL,
     job_group    TEXT NOT NULL,
     parked_until INTEGER NOT NULL DEFAULT 0,
     name         TEXT,
     priority     REAL,
     position     INTEGER,
     PRIMARY KEY (queue, job_group)
   ) WITHOUT ROWID;
   CREATE INDEX threadmill_open ON threadmill_groups (queue, name, priority DESC, position) WHERE ${IS_OPEN};
   CREATE INDEX threadmill_parked ON threadmill_groups (parked_until) WHERE parked_until > 0;

   CREATE TABLE threadmill_counts (
     queue   TEXT NOT NULL,
     name    TEXT NOT NULL,
     state   TEXT NOT NULL,
     jobs    INTEGER NOT NULL,
     bytes   INTEGER NOT NULL,
     entered INTEGER NOT NULL,
     added   INTEGER NOT NULL,
     PRIMARY KEY (state, queue, name)
   ) WITHOUT ROWID;

   CREATE TABLE threadmill_cells (key TEXT PRIMARY KEY, expires_at INTEGER, value TEXT NOT NULL);
   CREATE INDEX threadmill_expiring ON threadmill_cells (expires_at) WHERE expires_at IS NOT NULL;`,

  // A process that opened the file at version 1 does not read the version again, so triggers roll back its writes.
  // It writes counts whenever it adds or moves a job, and it writes a cell to claim the tick of a schedule.
  `ALTER TABLE threadmill_jobs ADD COLUMN tenant     TEXT    NOT NULL DEFAULT '';
   ALTER TABLE threadmill_jobs ADD COLUMN order_key  TEXT    NOT NULL DEFAULT '';
   ALTER TABLE threadmill_jobs ADD COLUMN hold       INTEGER NOT NULL DEFAULT 0;
   ALTER TABLE threadmill_jobs ADD COLUMN expires_at INTEGER NOT NULL DEFAULT 0;
   ALTER TABLE threadmill_jobs ADD COLUMN due_by     INTEGER NOT NULL DEFAULT 0;
   CREATE INDEX threadmill_by_tenant ON threadmill_jobs (state, tenant, queue, name) WHERE tenant <> '';
   CREATE INDEX threadmill_behind ON threadmill_jobs (queue, order_key) WHERE ${IS_BEHIND};
   CREATE UNIQUE INDEX threadmill_order_keys ON threadmill_jobs (queue, order_key) WHERE ${HOLDS_ORDER_KEY};
   CREATE INDEX threadmill_by_expiry ON threadmill_jobs (expires_at) WHERE ${MAY_EXPIRE};

   ALTER TABLE threadmill_groups ADD COLUMN tenant TEXT DEFAULT '';
   DROP INDEX threadmill_open;
   CREATE INDEX threadmill_open ON threadmill_groups (queue, name, tenant, priority DESC, position)
     WHERE ${IS_OPEN};
   CREATE INDEX threadmill_turns ON threadmill_groups (queue, name, priority DESC, tenant, position)
     WHERE ${HAS_TURN};

   CREATE TABLE threadmill_journals (
     position      INTEGER PRIMARY KEY,
     events        INTEGER NOT NULL DEFAULT 0,
     taken         INTEGER NOT NULL DEFAULT 0,
     ended         INTEGER NOT NULL DEFAULT 0,
     wake_events   INTEGER,
     wake_children INTEGER
   );
   CREATE TABLE threadmill_entries (
     position INTEGER NOT NULL,
     number   INTEGER NOT NULL,
     text     TEXT NOT NULL,
     UNIQUE (position, number)
   );
   CREATE TABLE threadmill_events (
     position INTEGER NOT NULL,
     number   INTEGER NOT NULL,
     key      TEXT NOT NULL,
     text     TEXT NOT NULL,
     UNIQUE (position, number),
     UNIQUE (position, key)
   );

   ALTER TABLE threadmill_counts ADD COLUMN expired INTEGER;
   UPDATE threadmill_counts SET expired = 0;
   ALTER TABLE threadmill_cells ADD COLUMN version INTEGER;
   CREATE TRIGGER threadmill_counts_guard BEFORE INSERT ON threadmill_counts WHEN new.expired IS NULL ${REFUSE};
   CREATE TRIGGER threadmill_cells_guard BEFORE INSERT ON threadmill_cells WHEN new.version IS NULL ${REFUSE}`,
];

/** Brings the tables up to date. It runs in a write transaction, so processes that start together take turns. */
export function migrate(db: Database): void {
  db.exec('CREATE TABLE IF NOT EXISTS threadmill_schema (version INTEGER PRIMARY KEY)');
  const found = db.prepare<[], number>('SELECT max(version) FROM threadmill_schema').pluck().get() ?? 0;
  if (found > MIGRATIONS.length) {
    throw new Error(
      `its tables are of version ${found}, and this threadmill knows up to ${MIGRATIONS.length}. Upgrade threadmill`,
    );
  }
  for (const [version, step] of MIGRATIONS.entries()) {
    if (version >= found) db.exec(`${step}; INSERT INTO threadmill_schema VALUES (${version + 1})`);
  }
}
