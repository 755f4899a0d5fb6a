// For each store: where its migration is killed, in order; what it tells the old release; and how to read its version.

/** Makes the server wait, and then roll back, at the step after all changes to the tables. */
async function holdingLastStep(url, kill) {
  const client = await connectPostgres(url);
  await client.query('BEGIN; LOCK threadmill.migrations IN EXCLUSIVE MODE');
  await kill();
  await client.query(`SELECT pg_advisory_xact_lock(hashtextextended('threadmill migrate', 0))`);
  await client.end();
}

async function connectPostgres(url) {
  const { default: pg } = await import('pg');
  const client = new pg.Client(url);
  await client.connect();
  return client;
}

/** After the kill that is marked `goesOn`, the server carries on with the migration, so it is timed from there. */
export const MIGRATIONS = {
  sqlite: {
    name: 'SQLite',
    kills: [
      { at: 'CREATE INDEX threadmill_by_tenant' },
      { at: 'CREATE INDEX threadmill_open' },
      { at: 'INSERT INTO threadmill_schema' },
    ],
    refusal: /Upgrade threadmill in this process/,
    async inspect(url) {
      const { default: Database } = await import('better-sqlite3');
      const db = new Database(url.slice('sqlite:'.length), { readonly: true });
      const version = db.prepare('SELECT max(version) FROM threadmill_schema').pluck();
      return { version: async () => version.get(), close: () => db.close() };
    },
  },
  postgres: {
    name: 'PostgreSQL',
    kills: [
      { at: 'threadmill migrate' },
      { at: 'ALTER TABLE jobs', around: holdingLastStep },
      { at: 'ALTER TABLE jobs', goesOn: true },
    ],
    refusal: /Upgrade threadmill to run them/,
    async inspect(url) {
      const client = await connectPostgres(url);
      const version = async () =>
        (await client.query('SELECT max(version) FROM threadmill.migrations')).rows[0].max;
      return { version, close: () => client.end() };
    },
  },
  redis: {
    name: 'Redis',
    kills: [{ at: 'OLDFORMAT' }, { at: 'RENAME', goesOn: true }],
    refusal: /WRONGTYPE/,
    async inspect(url) {
      const { Redis } = await import('ioredis');
      const client = new Redis(url);
      const version = async () => Number(await client.hget('{threadmill}:meta', 'format'));
      return { version, close: () => client.disconnect() };
    },
  },
  mongodb: {
    name: 'MongoDB',
    kills: [{ at: 'plainGroups', goesOn: true }, { at: '$max' }, { at: 'dropIndexes' }],
    refusal: /hint provided does not correspond to an existing index/,
    async inspect(url) {
      const { MongoClient } = await import('mongodb');
      const client = new MongoClient(url);
      const meta = client.db().collection('threadmill.meta');
      const version = async () => (await meta.findOne({ _id: 'format' })).version;
      return { version, close: () => client.close() };
    },
  },
};
