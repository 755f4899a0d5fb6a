import { ENTRY, FINAL, jobAt, jobNamed } from './basics.js';

/** About the most rows of journals that one trim deletes. A long text takes a row for each 2,000 bytes. */
const TRIM_ROWS = 300_000;

/** For a row of `jobs`. */
export const HAS_JOURNAL = 'children_ended IS NOT NULL';

const OPEN_JOURNAL = 'children_ended = coalesce(jobs.children_ended, 0)';

const lastEvent = (position: string): string =>
  `(SELECT e.number FROM journal_events e WHERE e.position = ${position} ORDER BY e.number DESC LIMIT 1)`;

const rowsIn = (table: string): string =>
  `(SELECT coalesce(sum(1 + octet_length(body) / 2000), 0) FROM ${table} WHERE position = owner)`;

/**
 * A journal's counts and its wake are columns of its job, and whoever changes a journal holds the lock on that row.
 * So of a settlement, a post and a child's end that race, the later one sees what the earlier did. Under a stricter
 * isolation it fails instead, since each of them rewrites the row, and is tried again.
 */
export const JOURNALS = `
-- Takes jobs in ascending order of position, and then the entries to add and to drop, each beside the position of its
-- job. Most writes only lock the job's row. Returns the positions of the jobs whose token does not hold.
CREATE OR REPLACE FUNCTION write_journals(
  positions bigint[], tokens bigint[], takens bigint[], attempts_reset boolean[], lost_reset boolean[],
  owners bigint[], numbers bigint[], bodies text[], drop_owners bigint[], drop_numbers bigint[]
) RETURNS SETOF bigint ${ENTRY} AS $$
DECLARE
  refused bigint[];
  changing bigint[];
BEGIN
  SELECT coalesce(array_agg(w.position) FILTER (WHERE j.token IS DISTINCT FROM w.token), '{}'),
    array_agg(w.place) FILTER (WHERE j.token = w.token
      AND (NOT ${HAS_JOURNAL} OR w.taken > coalesce(j.events_taken, 0) OR w.attempts OR w.lost))
  INTO refused, changing
  FROM unnest(positions, tokens, takens, attempts_reset, lost_reset)
    WITH ORDINALITY w (position, token, taken, attempts, lost, place)
  LEFT JOIN LATERAL (
    SELECT token, events_taken, children_ended FROM jobs WHERE jobs.position = w.position FOR UPDATE
  ) j ON true;

  INSERT INTO journal_entries SELECT * FROM unnest(owners, numbers, bodies) e (owner, number, body)
  WHERE owner <> ALL (refused) ON CONFLICT DO NOTHING;

  IF cardinality(drop_owners) > 0 THEN
    DELETE FROM journal_entries WHERE ctid = ANY (ARRAY(
      SELECT (SELECT e.ctid FROM journal_entries e WHERE e.position = d.owner AND e.number = d.number)
      FROM unnest(drop_owners, drop_numbers) d (owner, number) WHERE d.owner <> ALL (refused)));
  END IF;

  IF changing IS NOT NULL THEN
    UPDATE jobs SET ${OPEN_JOURNAL}, events_taken = nullif(greatest(jobs.events_taken, takens[place]), 0),
      attempts = CASE WHEN NOT attempts_reset[place] THEN jobs.attempts END,
      lost = CASE WHEN NOT lost_reset[place] THEN jobs.lost END
    FROM unnest(changing) place, ${jobAt('positions[place]')} j WHERE jobs.ctid = j.ctid;
  END IF;
  IF cardinality(refused) > 0 THEN RETURN QUERY SELECT unnest(refused); END IF;
END $$;

-- For one entry, which may replace another, and no reset. Starting the plans of a batch takes longer than this insert.
-- Says whether the token holds.
CREATE OR REPLACE FUNCTION write_entry(owner bigint, shown bigint, taken bigint, added bigint, content text, dropped bigint)
RETURNS boolean ${ENTRY} AS $$
BEGIN
  INSERT INTO journal_entries SELECT owner, added, content FROM jobs
  WHERE position = owner AND token = shown AND ${HAS_JOURNAL} AND taken <= coalesce(events_taken, 0) FOR UPDATE
  ON CONFLICT DO NOTHING;
  IF NOT FOUND THEN
    PERFORM write_journals(ARRAY[owner], ARRAY[shown], ARRAY[taken], '{f}', '{f}', ARRAY[owner], ARRAY[added],
      ARRAY[content], '{}', '{}');
    IF FOUND THEN RETURN false; END IF;
  END IF;
  IF dropped IS NOT NULL THEN DELETE FROM journal_entries WHERE position = owner AND number = dropped; END IF;
  RETURN true;
END $$;

-- Ends the wakes that are met, and makes their jobs due if they are still delayed. The jobs are locked.
CREATE OR REPLACE FUNCTION wake_jobs(positions bigint[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  woken bigint[];
BEGIN
  SELECT array_agg(position), array_agg(position) FILTER (WHERE state = 'delayed') INTO positions, woken FROM jobs
  WHERE position = ANY (positions) AND (coalesce(events_posted, 0) >= wake_events OR children_ended >= wake_children);
  IF positions IS NULL THEN RETURN; END IF;
  UPDATE jobs SET wake_events = NULL, wake_children = NULL,
    state = CASE WHEN state = 'delayed' THEN 'waiting' ELSE state END,
    due_at = CASE WHEN state = 'delayed' THEN date_trunc('milliseconds', clock_timestamp()) ELSE due_at END
  WHERE position = ANY (positions);
  PERFORM line_up(woken);
END $$;

-- Tells jobs that a child has become final, once for each mention. The jobs are locked.
CREATE OR REPLACE FUNCTION end_children(parents text[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  positions bigint[];
  amounts bigint[];
BEGIN
  PERFORM await_children(parents, -1);
  SELECT array_agg(p.position), array_agg(c.children) INTO positions, amounts
  FROM (SELECT id, count(*) AS children FROM unnest(parents) id GROUP BY id) c, ${jobNamed('c.id')} p
  WHERE ${HAS_JOURNAL};
  IF positions IS NULL THEN RETURN; END IF;
  UPDATE jobs SET children_ended = p.children_ended + c.children
  FROM unnest(positions, amounts) c (position, children), ${jobAt('c.position')} p WHERE jobs.ctid = p.ctid;
  PERFORM wake_jobs(positions);
END $$;

-- Returns an answer for each event.
CREATE OR REPLACE FUNCTION post_events(ids text[], keys text[], bodies text[], most float8) RETURNS SETOF text ${ENTRY} AS $$
DECLARE
  -- A job that is added from here on is not locked, and stays unknown.
  positions bigint[] := ARRAY(SELECT (SELECT position FROM jobs WHERE id = wanted) FROM unnest(ids) wanted);
  grown bigint[];
  post record;
  last bigint;
BEGIN
  PERFORM lock_jobs(array_remove(positions, NULL), NULL);
  FOR post IN
    SELECT j.position, j.state, coalesce(j.events_taken, 0) AS taken, p.key, p.body
    FROM unnest(positions, keys, bodies) p (position, key, body) LEFT JOIN ${jobAt('p.position')} j ON true
  LOOP
    last := coalesce(${lastEvent('post.position')}, 0);
    IF post.position IS NULL THEN
      RETURN NEXT 'unknown';
    ELSIF EXISTS (SELECT FROM journal_events WHERE position + 0 = post.position AND key = post.key) THEN
      RETURN NEXT 'posted';
    ELSIF post.state IN ${FINAL} THEN
      RETURN NEXT 'finished';
    ELSIF last - post.taken >= most THEN
      RETURN NEXT 'full';
    ELSE
      INSERT INTO journal_events VALUES (post.position, last + 1, post.key, post.body);
      grown := grown || post.position;
      RETURN NEXT 'posted';
    END IF;
  END LOOP;
  IF grown IS NULL THEN RETURN; END IF;
  UPDATE jobs SET ${OPEN_JOURNAL}, events_posted = ${lastEvent('jobs.position')} WHERE position = ANY (grown);
  PERFORM wake_jobs(grown);
END $$;

-- For each job that has a journal, returns rows of the kinds 'entry' and 'event', and then one of 'more' or 'end' whose
-- number is that of its children that have ended. Being stable, it reads all this at one moment.
CREATE OR REPLACE FUNCTION read_journals(ids text[], after_entries bigint[], after_events bigint[], room bigint)
RETURNS TABLE (place bigint, kind text, number bigint, body text) STABLE ${ENTRY} AS $$
DECLARE
  q record;
  size bigint;
  more boolean;
BEGIN
  FOR q IN
    SELECT w.*, j.position, j.children_ended
    FROM unnest(ids, after_entries, after_events) WITH ORDINALITY w (id, after_entry, after_event), ${jobNamed('w.id')} j
    WHERE ${HAS_JOURNAL}
  LOOP
    place := q.ordinality - 1;
    size := 0;
    more := false;
    -- A loop fetches rows as it goes, so it reads few beyond the page.
    FOR kind, number, body IN
      (SELECT 'entry', e.number, e.body FROM journal_entries e
        WHERE e.position = q.position AND e.number > q.after_entry ORDER BY e.number)
      UNION ALL
      (SELECT 'event', e.number, e.body FROM journal_events e
        WHERE e.position = q.position AND e.number > q.after_event ORDER BY e.number)
    LOOP
      more := size >= room;
      EXIT WHEN more;
      size := size + octet_length(body);
      RETURN NEXT;
    END LOOP;
    kind := CASE WHEN more THEN 'more' ELSE 'end' END;
    number := q.children_ended;
    body := NULL;
    RETURN NEXT;
  END LOOP;
END $$;

CREATE OR REPLACE FUNCTION delete_journals(positions bigint[]) RETURNS void ${ENTRY} AS $$
BEGIN
  DELETE FROM journal_entries WHERE position = ANY (positions);
  DELETE FROM journal_events WHERE position = ANY (positions);
END $$;

-- The job with whose journal a trim of these has done enough for one call, if there is one.
CREATE OR REPLACE FUNCTION last_to_trim(positions bigint[]) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
  owner bigint;
  total bigint := 0;
BEGIN
  FOREACH owner IN ARRAY positions LOOP
    total := total + ${rowsIn('journal_entries')} + ${rowsIn('journal_events')};
    IF total >= ${TRIM_ROWS} THEN RETURN owner; END IF;
  END LOOP;
  RETURN NULL;
END $$;
`;
