import { ENTRY, FINAL, ISSUE_TICKETS_AS_PARTS, jobAt, TICKET_FIELDS } from './basics.js';
import { orderKeys, PASS_KEYS } from './order.js';

/** A job's token changes whenever its lease ends, so a matching token is all that fences these. */
export const SETTLE = `
-- The common case in one pass over the index: jobs that completed on their first lease, have no parent,
-- and leave no record. They are given as ascending runs of positions. Returns those that need \`settle\`.
CREATE OR REPLACE FUNCTION discard_completed(firsts bigint[], lasts bigint[], expected integer) RETURNS SETOF bigint ${ENTRY} AS $$
DECLARE
  done bigint[];
  keys order_key[];
BEGIN
  WITH gone AS (
    DELETE FROM jobs USING unnest(firsts, lasts) run (first, last)
    WHERE position BETWEEN first AND last AND token = position AND next_data IS NULL
    RETURNING position, queue, name, ordered
  ), counted AS (
    INSERT INTO counts SELECT queue, name, 'ever completed', count(*) FROM gone GROUP BY queue, name
  )
  SELECT array_agg(position), ${orderKeys()} INTO done, keys FROM gone;
  ${PASS_KEYS};
  IF cardinality(done) IS DISTINCT FROM expected THEN
    RETURN QUERY
    SELECT generate_series(first, last) FROM unnest(firsts, lasts) run (first, last) EXCEPT SELECT unnest(done);
  END IF;
END $$;

-- The same for those that leave a record, in ascending order. No claim gives a negative token.
CREATE OR REPLACE FUNCTION keep_completed(batch json, positions bigint[]) RETURNS SETOF bigint ${ENTRY} AS $$
DECLARE
  done bigint[];
  keys order_key[];
BEGIN
  WITH kept AS (
    UPDATE jobs SET state = 'completed', token = -s.token, lease_until = NULL, attempts = s.attempts,
      started_at = to_time(s.started), finished_at = to_time(s.finished), result = s.result, trail = s.trail
    FROM json_to_recordset(batch) s (
      token bigint, attempts integer, started float8, finished float8, result text, trail text
    ), ${jobAt('s.token')} j
    WHERE jobs.ctid = j.ctid AND jobs.token = s.token AND jobs.next_data IS NULL
    RETURNING jobs.position, jobs.queue, jobs.ordered
  )
  SELECT array_agg(position), ${orderKeys()} INTO done, keys FROM kept;
  ${PASS_KEYS};
  IF cardinality(done) IS DISTINCT FROM cardinality(positions) THEN
    RETURN QUERY SELECT unnest(positions) EXCEPT SELECT unnest(done);
  END IF;
END $$;

-- Lifting a park is making it end now: the next claim or poll then puts the line back.
CREATE OR REPLACE FUNCTION set_parks(new_parks json) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO parks
  SELECT p.queue, line_of(p.group), from_now(p.duration)
  FROM json_to_recordset(new_parks) p (queue text, "group" text, duration float8) ORDER BY 1, 2
  ON CONFLICT (queue, line) DO UPDATE SET until = excluded.until;
END $$;

-- One pass for jobs that go back unstarted from their first lease, each run into a group. Returns those that
-- need \`settle\`. They keep their order keys. The time of a leased job moves only along with next data.
CREATE OR REPLACE FUNCTION hand_back(firsts bigint[], lasts bigint[], groups text[], expected integer, new_parks json)
RETURNS SETOF bigint ${ENTRY} AS $$
DECLARE
  fresh_token bigint := nextval('numbers');
  done bigint[];
BEGIN
  WITH waiting AS (
    UPDATE jobs SET state = 'waiting', token = fresh_token, lease_until = NULL, limit_group = nullif(run.home, ''),
      attempts = NULL, started_at = NULL, trail = NULL
    FROM unnest(firsts, lasts, groups) run (first, last, home)
    WHERE position BETWEEN first AND last AND token = position AND next_data IS NULL
    RETURNING ${TICKET_FIELDS}
  ), ${ISSUE_TICKETS_AS_PARTS}
  SELECT array_agg(position) INTO done FROM waiting;
  IF new_parks IS NOT NULL THEN PERFORM set_parks(new_parks); END IF;
  IF cardinality(done) IS DISTINCT FROM expected THEN
    RETURN QUERY
    SELECT generate_series(first, last) FROM unnest(firsts, lasts) run (first, last) EXCEPT SELECT unnest(done);
  END IF;
END $$;

-- Returns the refusals.
CREATE OR REPLACE FUNCTION settle(batch json, positions bigint[], parents text[], new_parks json)
RETURNS TABLE (place bigint, reason text) ${ENTRY} AS $$
DECLARE
  waiting bigint[];
  suspended bigint[];
  places bigint[];
  reasons text[];
  keys order_key[];
BEGIN
  PERFORM lock_jobs(positions, parents);

  WITH offered AS (
    SELECT s.*, j.ctid AS row, j.position, j.queue, j.name, j.parent, j.ordered,
      CASE WHEN j.token IS DISTINCT FROM s.token THEN 'lost'
        WHEN j.next_data IS NOT NULL AND s.state IN ('completed', 'failed', 'dead', 'delayed') THEN 'rerun' END AS refusal
    FROM ROWS FROM (unnest(positions), json_to_recordset(batch) AS (
      token bigint, state text, delay float8, limit_group text, attempts integer, started float8,
      finished float8, result text, error text, trail text, discard boolean, ends_expiry boolean,
      wake_events bigint, wake_children bigint
    )) WITH ORDINALITY s LEFT JOIN ${jobAt('s.unnest')} j ON true
  ), discarded AS (
    DELETE FROM jobs WHERE ctid = ANY (ARRAY(SELECT row FROM offered WHERE refusal IS NULL AND discard))
  ), counted AS (
    INSERT INTO counts SELECT queue, name, 'ever ' || state, count(*) FROM offered
    WHERE refusal IS NULL AND discard GROUP BY queue, name, state
  ), kept AS (
    UPDATE jobs j SET token = nextval('numbers'), lease_until = NULL,
      state = CASE WHEN s.state = 'waiting' AND j.due_at > clock_timestamp() THEN 'delayed' ELSE s.state END,
      expires_at = CASE WHEN s.ends_expiry IS NULL THEN j.expires_at END,
      due_at = CASE WHEN s.state IN ('retrying', 'delayed') THEN greatest(from_now(s.delay), j.due_at) ELSE j.due_at END,
      wake_events = s.wake_events, wake_children = s.wake_children,
      children_ended = coalesce(j.children_ended, CASE WHEN s.state = 'delayed' THEN 0 END),
      data = CASE WHEN s.state = 'cancelled' THEN j.data ELSE coalesce(j.next_data, j.data) END, next_data = NULL,
      limit_group = s.limit_group, attempts = s.attempts, started_at = to_time(s.started),
      finished_at = to_time(s.finished), result = s.result, error = s.error, trail = s.trail
    FROM offered s WHERE j.ctid = s.row AND s.refusal IS NULL AND s.discard IS NULL
  )
  SELECT array_agg(position) FILTER (WHERE refusal IS NULL AND state = 'waiting'),
    array_agg(position) FILTER (WHERE refusal IS NULL AND state = 'delayed'),
    array_agg(parent) FILTER (WHERE refusal IS NULL AND parent IS NOT NULL AND state IN ${FINAL}),
    array_agg(ordinality - 1) FILTER (WHERE refusal IS NOT NULL),
    array_agg(refusal) FILTER (WHERE refusal IS NOT NULL),
    ${orderKeys(`refusal IS NULL AND state IN ${FINAL}`)}
  INTO waiting, suspended, parents, places, reasons, keys FROM offered;

  PERFORM line_up(waiting);
  IF parents IS NOT NULL THEN PERFORM end_children(parents); END IF;
  IF suspended IS NOT NULL THEN PERFORM wake_jobs(suspended); END IF;

  IF new_parks IS NOT NULL THEN PERFORM set_parks(new_parks); END IF;
  ${PASS_KEYS};
  RETURN QUERY SELECT * FROM unnest(places, reasons);
END $$;

-- Gives each job a lease of its own. Returns the places of those whose token does not hold.
CREATE OR REPLACE FUNCTION extend(batch json, positions bigint[], lease float8) RETURNS SETOF bigint ${ENTRY} AS $$
BEGIN
  PERFORM lock_jobs(positions, NULL);
  RETURN QUERY
  WITH reports AS (
    SELECT r.*, j.ctid AS row, j.token IS NOT DISTINCT FROM r.token AS holds
    FROM ROWS FROM (unnest(positions), json_to_recordset(batch) AS (token bigint, started float8, trail text))
      WITH ORDINALITY r LEFT JOIN ${jobAt('r.unnest')} j ON true
  ), renewed AS (
    UPDATE jobs j SET lease_until = from_now(lease), trail = coalesce(r.trail, j.trail),
      started_at = coalesce(to_time(r.started), j.started_at),
      expires_at = CASE WHEN r.started IS NULL THEN j.expires_at END,
      state = CASE WHEN r.started IS NOT NULL OR j.state = 'running' THEN 'running' ELSE 'claimed' END
    FROM reports r WHERE j.ctid = r.row AND r.holds
  )
  SELECT ordinality - 1 FROM reports WHERE NOT holds;
END $$;
`;
