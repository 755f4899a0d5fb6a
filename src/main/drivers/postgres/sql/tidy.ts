import { ENTRY } from './basics.js';

export const TIDY = `
-- Deletes spent leases and expired cells, sums up the counts, and returns the tables that need a vacuum.
CREATE OR REPLACE FUNCTION tidy(spent bigint[]) RETURNS SETOF text ${ENTRY} AS $$
DECLARE
  moment timestamptz := clock_timestamp();
BEGIN
  -- If a crash undoes this, it is simply done again.
  SET LOCAL synchronous_commit = off;
  DELETE FROM leases WHERE ctid = ANY (ARRAY(SELECT ctid FROM leases WHERE id = ANY (spent) FOR UPDATE SKIP LOCKED));
  IF NOT pg_try_advisory_xact_lock(lock_key('tidy')) THEN RETURN; END IF;

  DELETE FROM cells WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM cells WHERE expires_at <= moment ORDER BY expires_at LIMIT 50000 FOR UPDATE SKIP LOCKED));

  -- A count that has not changed is left as it is, since most of many queues have not moved.
  WITH changes AS (
    DELETE FROM counts WHERE ctid = ANY (ARRAY(
      SELECT unnest(array_agg(ctid)) FROM counts GROUP BY queue, name, measure HAVING count(*) > 1))
    RETURNING *
  )
  INSERT INTO counts SELECT queue, name, measure, sum(jobs), sum(bytes) FROM changes
  GROUP BY queue, name, measure HAVING sum(jobs) <> 0 OR sum(bytes) <> 0;

  -- A vacuum reads whole indexes, so the dead rows that it waits for grow with the live ones.
  RETURN QUERY
  SELECT name FROM (
    VALUES ('tickets', 20000, 0.1), ('heads', 10000, 0.1), ('counts', 2000, 0), ('leases', 1000, 0.2),
      ('parks', 5000, 0.2), ('cells', 5000, 0.2), ('order_keys', 10000, 0.2), ('loose_keys', 2000, 0.2),
      ('journal_entries', 100000, 0.3), ('journal_events', 50000, 0.3), ('jobs', 300000, 0.5)
  ) rule (name, floor, share)
  WHERE pg_stat_get_dead_tuples(name::regclass) > floor + share * pg_stat_get_live_tuples(name::regclass);
END $$;
`;
