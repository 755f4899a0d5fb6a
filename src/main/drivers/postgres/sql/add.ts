import { RECEIPT_LIFE } from '../../../../shared/receipt.js';
import { claimedBytes, ENTRY, holderOf, ISSUE_TICKETS, jobNamed, TICKET, TICKET_FIELDS } from './basics.js';

const insert = (source: string): string => `
  INSERT INTO jobs (position, token, id, name, queue, state, priority, added_at, data, options, due_at,
    limit_group, key, parent, awaited, attempts, trail, tenant, ordered, hold, expires_at, burst_until)
  SELECT n.position, n.position, n.id, n.name, n.queue, coalesce(n.state, 'waiting'), n.priority,
    to_time(n.at), n.data, n.options, CASE WHEN n.delay IS NOT NULL THEN from_now(n.delay) END,
    n.limit_group, n.key, n.parent, n.children, n.attempts, n.trail, n.tenant, n.ordered, n.hold, to_time(n.expires),
    CASE WHEN n.debounce IS NOT NULL THEN from_now(n.debounce) END
  ${source}`;

const NUMBERED = `(
  SELECT nextval('numbers') AS position, * FROM json_populate_recordset(NULL::new_job, batch) WITH ORDINALITY)`;

/** For jobs that are not expected to be duplicates. If one is, the call fails as a whole. */
const ADD_FRESH = `
  WITH added AS (
    ${insert(`FROM ${NUMBERED} n`)}
    RETURNING state, ${TICKET_FIELDS}
  ), waiting AS NOT MATERIALIZED (SELECT * FROM added WHERE state = 'waiting'), ${ISSUE_TICKETS};
  IF hint IS NOT NULL THEN PERFORM pg_notify(current_schema, hint); END IF;`;

/** Returns the first answer if the call is a repeat, which waits for the lock on its receipt. */
const TAKE_RECEIPT = `
  IF receipt IS NOT NULL THEN
    -- The expiry seldom changes, so the row is mostly rewritten without an entry in any index.
    INSERT INTO cells VALUES (receipt, number || ' []', date_trunc('hour', from_now(${RECEIPT_LIFE})) + '1 hour')
    ON CONFLICT (key) DO UPDATE SET value = excluded.value, expires_at = excluded.expires_at
    WHERE split_part(cells.value, ' ', 1)::bigint < number;
    IF NOT FOUND THEN
      RETURN (SELECT substr(value, strpos(value, ' ')) FROM cells WHERE key = receipt);
    END IF;
  END IF;`;

/** An error code of our own, which never leaves the server. */
const START_AGAIN = 'TM001';

export const ADD = `
-- Only processes of version 1 call this.
CREATE OR REPLACE FUNCTION add_fresh(batch json, hint text) RETURNS void ${ENTRY} AS $$
BEGIN
  ${ADD_FRESH}
END $$;

CREATE OR REPLACE FUNCTION replace_data(holder bigint, newest text, just_added boolean) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  j jobs;
  leased boolean;
BEGIN
  SELECT * INTO j FROM jobs WHERE position = holder;
  leased := j.state IN ('claimed', 'running');
  IF j.state = 'waiting' AND NOT just_added THEN
    -- The lock keeps a claim from reading the old data. If a claim came first, there is no ticket.
    UPDATE tickets SET bytes = ${claimedBytes('newest', 'j.error', 'j.trail')} WHERE ctid = ${TICKET};
    leased := NOT FOUND;
  END IF;
  UPDATE jobs SET data = CASE WHEN leased THEN data ELSE newest END,
    next_data = CASE WHEN leased THEN coalesce(newest, '') END,
    burst_until = CASE WHEN state = 'delayed' AND wake_events IS NOT NULL THEN NULL
      WHEN NOT leased OR next_data IS NOT NULL THEN burst_until END,
    -- New data meets any wake.
    wake_events = CASE WHEN wake_events IS NOT NULL THEN 0 END
  WHERE position = holder;
  IF j.wake_events IS NOT NULL THEN PERFORM wake_jobs(ARRAY[holder]); END IF;
END $$;

-- Follows replace_data for a duplicate that debounces. So the holder is leased if it has next data.
CREATE OR REPLACE FUNCTION put_off(holder bigint, delay float8, debounce float8, expires float8) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
  j jobs;
BEGIN
  SELECT * INTO j FROM jobs WHERE position = holder;
  j.burst_until := coalesce(j.burst_until, from_now(debounce));
  j.due_at := greatest(j.due_at, least(from_now(delay), j.burst_until));
  IF j.state = 'waiting' AND j.next_data IS NULL AND j.due_at > clock_timestamp() THEN
    PERFORM withdraw(ARRAY[holder]);
    j.state := 'delayed';
  END IF;
  UPDATE jobs SET state = j.state, due_at = j.due_at, burst_until = j.burst_until,
    expires_at = CASE WHEN expires_at IS NOT NULL AND expires IS NOT NULL THEN greatest(to_time(expires), expires_at) END
  WHERE position = holder;
END $$;

-- Returns the duplicates. An insert waits for another of the same id or key that is under way, so jobs
-- are numbered in the order of the call but inserted in the order of their turns, which all callers share.
CREATE OR REPLACE FUNCTION insert_unique(batch json, may_wait boolean) RETURNS TABLE (place bigint, holder text)
LANGUAGE plpgsql AS $$
DECLARE
  n record;
  held bigint;
  waiting bigint[] := '{}';
BEGIN
  FOR n IN SELECT * FROM ${NUMBERED} numbered ORDER BY turn COLLATE "C", CASE WHEN turn IS NOT NULL THEN name END COLLATE "C", ordinality LOOP
    -- Goes round again only if the job in the way has finished meanwhile.
    LOOP
      ${insert('ON CONFLICT DO NOTHING')};
      IF FOUND THEN
        IF n.state IS NULL THEN waiting := waiting || n.position; END IF;
        EXIT;
      END IF;
      SELECT j.id INTO holder FROM ${jobNamed('n.id')} j;
      IF NOT FOUND AND n.rerun THEN
        IF NOT may_wait THEN
          PERFORM FROM ${holderOf('n.name', 'n.key')} h FOR UPDATE SKIP LOCKED;
          IF NOT FOUND THEN RAISE SQLSTATE '${START_AGAIN}'; END IF;
        END IF;
        SELECT h.id, h.position INTO holder, held FROM ${holderOf('n.name', 'n.key')} h FOR UPDATE;
        IF FOUND THEN
          PERFORM replace_data(held, n.data, held = ANY (waiting));
          IF n.debounce IS NOT NULL THEN PERFORM put_off(held, n.delay, n.debounce, n.expires); END IF;
        END IF;
      ELSIF NOT FOUND THEN
        SELECT h.id INTO holder FROM ${holderOf('n.name', 'n.key')} h;
      END IF;
      CONTINUE WHEN holder IS NULL;
      place := n.ordinality - 1;
      RETURN NEXT;
      EXIT;
    END LOOP;
  END LOOP;
  PERFORM line_up(waiting);
END $$;

-- A rerun locks the job that holds its key. Jobs are locked in one order, so a batch locks its holders first.
-- It may not wait for one that has appeared since: it lets go of everything, and starts again.
CREATE OR REPLACE FUNCTION add_unique(batch json, reruns boolean, hint text) RETURNS TABLE (place bigint, holder text) ${ENTRY} AS $$
BEGIN
  IF reruns AND json_array_length(batch) > 1 THEN
    LOOP
      BEGIN
        PERFORM lock_jobs(array_agg(h.position), NULL)
        FROM json_populate_recordset(NULL::new_job, batch) a, ${holderOf('a.name', 'a.key')} h;
        RETURN QUERY SELECT * FROM insert_unique(batch, false);
        EXIT;
      EXCEPTION WHEN SQLSTATE '${START_AGAIN}' THEN
      END;
    END LOOP;
  ELSE
    RETURN QUERY SELECT * FROM insert_unique(batch, true);
  END IF;
  IF hint IS NOT NULL THEN PERFORM pg_notify(current_schema, hint); END IF;
END $$;

-- For one fresh job that waits, and has no group, order key or expiry. Starting the plan of a batch takes longer than these inserts.
CREATE OR REPLACE FUNCTION add_one(job json, hint text, receipt text, number bigint) RETURNS text ${ENTRY} AS $$
DECLARE
  n new_job := json_populate_record(NULL::new_job, job);
  place bigint := nextval('numbers');
BEGIN
  ${TAKE_RECEIPT}
  INSERT INTO jobs (position, token, id, name, queue, state, priority, added_at, data, options, parent, attempts, trail)
  VALUES (place, place, n.id, n.name, n.queue, 'waiting', n.priority, to_time(n.at), n.data, n.options, n.parent,
    n.attempts, n.trail);
  INSERT INTO tickets VALUES (rank_of(n.priority), place, n.queue, '', n.name, '', ${claimedBytes('n.data', "''", 'n.trail')});
  INSERT INTO counts VALUES (n.queue, n.name, 'tickets', 1);
  IF hint IS NOT NULL THEN PERFORM pg_notify(current_schema, hint); END IF;
  RETURN '[]';
END $$;

-- Returns the duplicates as JSON.
CREATE OR REPLACE FUNCTION add_jobs(batch json, fresh boolean, reruns boolean, hint text, receipt text, number bigint)
RETURNS text ${ENTRY} AS $$
DECLARE
  answer text;
BEGIN
  ${TAKE_RECEIPT}
  IF fresh THEN
    ${ADD_FRESH}
    RETURN '[]';
  END IF;
  SELECT json_agg(json_build_array(place, holder) ORDER BY place) INTO answer FROM add_unique(batch, reruns, hint);
  IF answer IS NULL THEN RETURN '[]'; END IF;
  UPDATE cells SET value = number || ' ' || answer WHERE key = receipt;
  RETURN answer;
END $$;

-- The same for a batch with order keys, which stand beside their queues. \`loosely\` leaves them to a poll.
CREATE OR REPLACE FUNCTION add_ordered(
  batch json, fresh boolean, reruns boolean, hint text, receipt text, number bigint,
  queues text[], keys text[], loosely boolean
) RETURNS text ${ENTRY} AS $$
DECLARE
  answer text := add_jobs(batch, fresh, reruns, hint, receipt, number);
BEGIN
  IF loosely THEN
    INSERT INTO loose_keys SELECT nextval('numbers'), * FROM unnest(queues, keys);
  ELSE
    PERFORM pass_keys(ARRAY(SELECT (queue, key)::order_key FROM unnest(queues, keys) k (queue, key)));
  END IF;
  RETURN answer;
END $$;
`;
