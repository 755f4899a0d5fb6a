/**
 * Errors now count towards `bytes`. And a table in a publication refuses deletes unless it has a replica
 * identity, which a primary key gives all the others.
 * A ticket tells the size of its job, so that a claim can be bounded in bytes. Small jobs that were waiting
 * already count as nothing.
 *
 * Order keys, tenants, expiry, debounce and journals get columns that are NULL for other jobs, and indexes that leave
 * those out. So no table is rewritten. Whoever had rights on `jobs` gets the same on the new tables.
 */
export const VERSION_2 = `
-- Autovacuum gives way only to a wait that outlasts deadlock_timeout. This lock can wait so long, since it stops no call.
DO $$
DECLARE
  patience text := current_setting('lock_timeout');
BEGIN
  PERFORM set_config('lock_timeout', (setting::bigint + 1000)::text, true) FROM pg_settings WHERE name = 'deadlock_timeout';
  LOCK jobs, tickets, heads, counts IN SHARE UPDATE EXCLUSIVE MODE;
  PERFORM set_config('lock_timeout', patience, true);
END $$;

-- Running calls take these tables in either order, and one that has the second may be waiting for the first. So the
-- wait for the rest is very short, and the next try begins at the other end.
DO $$
DECLARE
  patience text := current_setting('lock_timeout');
  has_first boolean;
BEGIN
  FOR try IN 1..40 LOOP
    BEGIN
      has_first := false;
      IF try % 2 = 1 THEN LOCK jobs; ELSE LOCK tickets; END IF;
      has_first := true;
      SET LOCAL lock_timeout = '10ms';
      LOCK jobs, tickets, heads, counts;
      PERFORM set_config('lock_timeout', patience, true);
      RETURN;
    EXCEPTION WHEN lock_not_available THEN
      IF try = 40 OR NOT has_first THEN RAISE; END IF;
    END;
  END LOOP;
END $$;

INSERT INTO counts
SELECT queue, name, state, 0, sum(octet_length(error)) FROM jobs
WHERE error IS NOT NULL AND (state = 'dead' OR state IN ('completed', 'failed', 'cancelled'))
GROUP BY queue, name, state;

CREATE TABLE large_jobs AS
SELECT * FROM (
  SELECT position,
    coalesce(octet_length(data), 0) + coalesce(octet_length(error), 0) + coalesce(octet_length(trail), 0) AS bytes
  FROM jobs WHERE state = 'waiting'
) j WHERE bytes > 4096;

ALTER TABLE jobs
  ADD tenant      text COLLATE "C",
  ADD ordered     text COLLATE "C",
  ADD hold        boolean,
  ADD expires_at  timestamptz,
  ADD burst_until timestamptz,
  ADD children_ended bigint,
  ADD events_posted  bigint,
  ADD events_taken   bigint,
  ADD wake_children  bigint,
  ADD wake_events    bigint;
ALTER TABLE tickets ADD bytes integer NOT NULL DEFAULT 0, ADD tenant text COLLATE "C";
ALTER TABLE heads ADD tenant text COLLATE "C";
ALTER TABLE counts REPLICA IDENTITY FULL;
ALTER TABLE heads REPLICA IDENTITY FULL;

UPDATE tickets t SET bytes = j.bytes FROM large_jobs j WHERE t.position = j.position;
DROP TABLE large_jobs;
CREATE INDEX tickets_large ON tickets (bytes) WHERE bytes > 1024;

CREATE FUNCTION kind(queue text, name text) RETURNS bigint LANGUAGE sql IMMUTABLE AS
  'SELECT hashtextextended(name, hashtextextended(queue, 0))';

CREATE INDEX jobs_tenant ON jobs (state, tenant, kind(queue, name), (position + 0)) WHERE tenant IS NOT NULL;
CREATE INDEX jobs_behind ON jobs (queue, ordered, (position + 0)) WHERE ordered IS NOT NULL AND state = 'blocked';
CREATE INDEX jobs_expiring ON jobs (expires_at)
  WHERE expires_at IS NOT NULL AND state IN ('blocked', 'delayed', 'retrying', 'waiting');

DROP INDEX heads_order;
CREATE INDEX heads_order ON heads (queue, name, rank, position) WHERE position > 0 AND tenant IS NULL;
CREATE INDEX heads_turns ON heads (queue, name, rank, tenant, position) WHERE tenant IS NOT NULL;

-- The spare room lets a key change hands within its page, with no new entry in the index.
CREATE TABLE order_keys (
  queue   text COLLATE "C" NOT NULL,
  ordered text COLLATE "C" NOT NULL,
  holder  bigint,
  PRIMARY KEY (queue, ordered)
) WITH (fillfactor = 45);

CREATE TABLE loose_keys (
  id      bigint PRIMARY KEY,
  queue   text COLLATE "C" NOT NULL,
  ordered text COLLATE "C" NOT NULL
);

CREATE TABLE journal_entries (
  position bigint NOT NULL,
  number   bigint NOT NULL,
  body     text NOT NULL,
  PRIMARY KEY (position, number)
);

CREATE TABLE journal_events (
  position bigint NOT NULL,
  number   bigint NOT NULL,
  key      text COLLATE "C" NOT NULL,
  body     text NOT NULL,
  PRIMARY KEY (position, number)
);
CREATE UNIQUE INDEX journal_events_key ON journal_events ((position + 0), key);

CREATE TYPE order_key AS (queue text COLLATE "C", ordered text COLLATE "C");

CREATE TYPE offer AS (ticket tid, rank float8, position bigint, bytes integer);

ALTER TYPE new_job
  ADD ATTRIBUTE tenant text, ADD ATTRIBUTE ordered text, ADD ATTRIBUTE hold boolean,
  ADD ATTRIBUTE expires float8, ADD ATTRIBUTE debounce float8;

DO $$
DECLARE
  granted record;
BEGIN
  FOR granted IN
    SELECT a.* FROM pg_class c, aclexplode(coalesce(c.relacl, acldefault('r', c.relowner))) a
    WHERE c.oid = 'jobs'::regclass AND a.grantee <> (SELECT oid FROM pg_roles WHERE rolname = current_user)
  LOOP
    EXECUTE format('GRANT %s ON order_keys, loose_keys, journal_entries, journal_events TO %s',
      granted.privilege_type,
      CASE WHEN granted.grantee = 0 THEN 'PUBLIC' ELSE granted.grantee::regrole::text END);
  END LOOP;
END $$;

COMMENT ON TABLE order_keys IS 'Each order key that is held, and the position of the job that holds it.';
COMMENT ON TABLE loose_keys IS 'Order keys that may have blocked jobs and no holder, until the next poll.';
COMMENT ON TABLE journal_entries IS 'The steps that the job at a position has stored.';
COMMENT ON TABLE journal_events IS 'The events that were sent to the job at a position.';
COMMENT ON COLUMN jobs.children_ended IS 'NULL unless the job has a journal.';
`;
