import { ENTRY, FINAL, holderOf, jobNamed, ON_RELEASE } from './basics.js';
import { SIZE } from './counts.js';
import { HAS_JOURNAL } from './journals.js';
import { orderKeys, PASS_KEYS } from './order.js';
import { wireJob } from './wire.js';

/** The most jobs that one trim deletes. */
const STEP = 5000;

const NAMED = `(SELECT DISTINCT unnest(ids) AS id) wanted, ${jobNamed('wanted.id')} j`;

const LOCK_WITH_PARENTS = `PERFORM lock_jobs(array_agg(j.position), array_agg(j.parent)) FROM ${NAMED}`;

/** A dead letter with `hold` still has its order key. */
const REVIVE = `UPDATE jobs
  SET state = CASE WHEN ordered IS NOT NULL AND hold IS NULL THEN 'blocked' ELSE ${ON_RELEASE} END,
    attempts = NULL, lost = NULL, started_at = NULL, finished_at = NULL, error = NULL, expires_at = NULL`;

/** The order keys that deleted rows still held. */
const HELD_KEYS = orderKeys(`state = 'dead' AND hold`);

const CHANGES =
  'json_to_recordset(changes) c (id text, priority float8, data text, limit_group text, delay float8)';

/** The final jobs that `trim` may delete, oldest first. Each condition on state has an index of its own. */
const oldest = (state: string): string => `
  SELECT j.position, j.finished_at, ${SIZE} AS size, ${HAS_JOURNAL} AS has_journal FROM jobs j
  WHERE ${state} AND j.finished_at BETWEEN since AND horizon
    AND (j.parent IS NULL OR NOT EXISTS (SELECT FROM ${jobNamed('j.parent')} p WHERE p.state NOT IN ${FINAL} OFFSET 0))
  ORDER BY j.finished_at, j.position + 0 LIMIT ${STEP}`;

/** How many jobs a trim has left behind it. */
const passedOver = (state: string): string =>
  `(SELECT count(*) FROM jobs j WHERE ${state} AND j.finished_at > since AND j.finished_at < reached)`;

const IS_DEAD = `dead AND j.state = 'dead'`;
const IS_HISTORY = `NOT dead AND j.state IN ('completed', 'failed', 'cancelled')`;

export const CHANGING = `
CREATE OR REPLACE FUNCTION cancel_jobs(ids text[], brief boolean, only_expired boolean) RETURNS SETOF wire_job ${ENTRY} AS $$
DECLARE
  moment timestamptz;
  keys order_key[];
  positions bigint[];
  parents text[];
BEGIN
  ${LOCK_WITH_PARENTS};
  moment := date_trunc('milliseconds', clock_timestamp());
  SELECT array_agg(j.position), array_agg(j.parent) FILTER (WHERE j.parent IS NOT NULL), ${orderKeys()}
  INTO positions, parents, keys
  FROM ${NAMED} WHERE j.state NOT IN ${FINAL} AND (NOT only_expired OR j.expires_at <= moment);
  PERFORM withdraw(positions);
  WITH cancelled AS (
    UPDATE jobs SET state = 'cancelled', token = nextval('numbers'), lease_until = NULL,
      data = coalesce(next_data, data), next_data = NULL, finished_at = moment
    WHERE position = ANY (positions) RETURNING queue, name, expires_at
  )
  INSERT INTO counts SELECT queue, name, 'ever expired', count(*) FROM cancelled WHERE expires_at <= moment
  GROUP BY queue, name;
  IF parents IS NOT NULL THEN PERFORM end_children(parents); END IF;
  ${PASS_KEYS};
  RETURN QUERY SELECT ${wireJob('j.state', 'brief')} FROM jobs j WHERE j.position = ANY (positions);
END $$;

-- Only processes of version 1 call this.
CREATE OR REPLACE FUNCTION cancel_jobs(ids text[]) RETURNS SETOF wire_job ${ENTRY} AS $$
BEGIN
  RETURN QUERY SELECT * FROM cancel_jobs(ids, false, false);
END $$;

CREATE OR REPLACE FUNCTION revive_jobs(ids text[]) RETURNS SETOF text ${ENTRY} AS $$
DECLARE
  positions bigint[];
  parents text[];
  keyed bigint;
  keys order_key[];
BEGIN
  ${LOCK_WITH_PARENTS};
  -- Of several dead jobs with one key, only the first can have it.
  SELECT array_agg(position), array_agg(parent) FILTER (WHERE parent IS NOT NULL), ${orderKeys()}
  INTO positions, parents, keys FROM (
    SELECT DISTINCT ON (j.name, j.key, CASE WHEN j.key IS NULL THEN j.id END) j.position, j.parent, j.queue, j.ordered
    FROM unnest(ids) WITH ORDINALITY wanted (id, place), ${jobNamed('wanted.id')} j
    WHERE j.state = 'dead' AND NOT EXISTS (SELECT FROM ${holderOf('j.name', 'j.key')} h OFFSET 0)
    ORDER BY j.name, j.key, CASE WHEN j.key IS NULL THEN j.id END, wanted.place
  ) revivable;
  -- Taking a key waits for an add of that key, so keys are taken in the order that adds keep to.
  FOR keyed IN SELECT position FROM jobs WHERE position = ANY (positions) AND key IS NOT NULL ORDER BY key, name LOOP
    RETURN QUERY ${REVIVE} WHERE position = keyed RETURNING id;
  END LOOP;
  RETURN QUERY ${REVIVE} WHERE position = ANY (positions) AND key IS NULL RETURNING id;
  PERFORM line_up(positions), await_children(parents, 1);
  ${PASS_KEYS};
END $$;

-- A job that is waiting gives up its ticket, and gets a new one. If it has none, a claim came first.
CREATE OR REPLACE FUNCTION update_jobs(changes json) RETURNS SETOF text ${ENTRY} AS $$
DECLARE
  positions bigint[] := ARRAY(SELECT j.position FROM ${CHANGES}, ${jobNamed('c.id')} j);
  unclaimed bigint[];
  ids text[];
BEGIN
  PERFORM lock_jobs(positions, NULL);
  unclaimed := withdraw(positions);
  WITH changed AS (
    UPDATE jobs SET priority = nullif(coalesce(c.priority, j.priority), 0), data = nullif(coalesce(c.data, j.data), ''),
      limit_group = nullif(coalesce(c.limit_group, j.limit_group), ''),
      due_at = CASE WHEN c.delay IS NULL THEN j.due_at ELSE from_now(c.delay) END,
      state = CASE WHEN c.delay <= 0 AND j.state IN ('delayed', 'retrying') THEN 'waiting'
        WHEN c.delay > 0 AND j.state = 'waiting' THEN 'delayed' ELSE j.state END
    FROM ${CHANGES}, ${jobNamed('c.id')} j
    WHERE jobs.ctid = j.ctid AND (j.position IN (SELECT unnest(unclaimed))
      OR j.state IN ('blocked', 'delayed', 'retrying', 'dead') AND j.position IN (SELECT unnest(positions)))
    RETURNING jobs.position, jobs.id
  )
  SELECT array_agg(position), array_agg(id) INTO positions, ids FROM changed;
  PERFORM line_up(positions);
  RETURN QUERY SELECT unnest(ids);
END $$;

CREATE OR REPLACE FUNCTION remove_jobs(ids text[]) RETURNS SETOF text ${ENTRY} AS $$
DECLARE
  keys order_key[];
BEGIN
  PERFORM lock_jobs(NULL, ids);
  WITH gone AS (
    DELETE FROM jobs WHERE ctid = ANY (ARRAY(SELECT j.ctid FROM ${NAMED} WHERE j.state IN ${FINAL}))
    RETURNING id, state, queue, ordered, hold
  )
  SELECT array_agg(id), ${HELD_KEYS} INTO ids, keys FROM gone;
  ${PASS_KEYS};
  RETURN QUERY SELECT unnest(ids);
END $$;

-- Begins with the jobs that finished at \`start\`. Also tells how far it got, and how many jobs it spared on the way.
CREATE OR REPLACE FUNCTION trim_jobs(
  dead boolean, most_jobs float8, most_bytes float8, age float8, min_age float8, start float8
) RETURNS TABLE (deleted bigint, dead_id text, until bigint, spared bigint) ${ENTRY} AS $$
DECLARE
  since timestamptz := to_time(start);
  reached timestamptz;
  states text[] := CASE WHEN dead THEN '{dead}'::text[] ELSE '{completed,failed,cancelled}' END;
  -- The bound keeps an endless age within the range of timestamps.
  expiry timestamptz := from_now(-least(greatest(age, min_age), 1e14));
  horizon timestamptz := expiry;
  extra_jobs float8;
  extra_bytes float8;
  positions bigint[];
  journaled bigint[];
  last bigint;
  ids text[];
  keys order_key[];
BEGIN
  -- Two trims at once would each delete the whole excess.
  PERFORM pg_advisory_xact_lock(lock_key('trim'));
  SELECT sum(jobs) - most_jobs, sum(bytes) - most_bytes INTO extra_jobs, extra_bytes
  FROM counts WHERE measure = ANY (states);
  IF extra_jobs > 0 OR extra_bytes > 0 THEN horizon := from_now(-least(min_age, 1e14)); END IF;

  SELECT array_agg(position) FILTER (WHERE goes), array_agg(position) FILTER (WHERE goes AND has_journal),
    coalesce(min(finished_at) FILTER (WHERE NOT goes OR place = ${STEP}), horizon)
  INTO positions, journaled, reached FROM (
    SELECT position, finished_at, has_journal, row_number() OVER earlier AS place,
      sum(size) OVER earlier - size AS bytes_before
    FROM ((${oldest(IS_DEAD)}) UNION ALL (${oldest(IS_HISTORY)})) candidates
    WINDOW earlier AS (ORDER BY finished_at, position)
  ) ranked, LATERAL (SELECT place <= extra_jobs OR bytes_before < extra_bytes OR finished_at <= expiry AS goes) g;
  IF journaled IS NOT NULL THEN last := last_to_trim(journaled); END IF;
  IF last IS NOT NULL THEN
    positions := positions[:array_position(positions, last)];
    SELECT finished_at INTO reached FROM jobs WHERE position = last;
  END IF;

  WITH gone AS (
    DELETE FROM jobs WHERE ctid = ANY (ARRAY(
      SELECT ctid FROM jobs WHERE position = ANY (positions) AND state = ANY (states) FOR UPDATE SKIP LOCKED))
    RETURNING id, state, queue, ordered, hold
  )
  SELECT count(*), array_agg(id) FILTER (WHERE dead), ${HELD_KEYS} INTO deleted, ids, keys FROM gone;
  ${PASS_KEYS};
  spared := ${passedOver(IS_DEAD)} + ${passedOver(IS_HISTORY)};
  RETURN QUERY SELECT deleted, id, to_ms(reached), spared FROM unnest(coalesce(ids, '{NULL}')) id;
END $$;

-- Only processes of version 1 call this.
CREATE OR REPLACE FUNCTION trim_jobs(dead boolean, most_jobs float8, most_bytes float8, age float8, min_age float8)
RETURNS TABLE (deleted bigint, dead_id text) ${ENTRY} AS $$
BEGIN
  RETURN QUERY SELECT t.deleted, t.dead_id FROM trim_jobs(dead, most_jobs, most_bytes, age, min_age, 0) t;
END $$;
`;
