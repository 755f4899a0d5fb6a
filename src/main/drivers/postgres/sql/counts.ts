import { ENTRY, FINAL, TICKET } from './basics.js';
import { HAS_JOURNAL } from './journals.js';

/** What the job `j` weighs against a bound in bytes. */
export const SIZE = `(coalesce(octet_length(j.data), 0) + coalesce(octet_length(j.result), 0)
  + coalesce(octet_length(j.error), 0) + coalesce(octet_length(j.trail), 0))`;

const WEIGHT = `CASE WHEN j.state IN ${FINAL} THEN ${SIZE} ELSE 0 END`;

/** The sums of `counts`. */
export const TOTALS = `(
  SELECT queue, name, measure, sum(jobs)::bigint AS jobs, sum(bytes)::bigint AS bytes
  FROM counts GROUP BY queue, name, measure)`;

/**
 * Writers only append to `counts`, so none waits for another, not even for a caller's open transaction.
 * A measure is a stored state, `tickets`, or a running total: `ever added`, `ever completed` and so on.
 */
export const COUNTS = `
CREATE OR REPLACE FUNCTION count_inserted() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
  INSERT INTO counts
  SELECT queue, name, unnest(ARRAY[state, 'ever added']), count(*) FROM inserted GROUP BY queue, name, state;
  RETURN NULL;
END $$;

CREATE OR REPLACE FUNCTION count_updated() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
  WITH moves AS (
    SELECT queue, name, state, count(*) AS jobs, sum(${WEIGHT}) AS bytes FROM after j GROUP BY 1, 2, 3
    UNION ALL
    SELECT queue, name, state, -count(*), -sum(${WEIGHT}) FROM before j GROUP BY 1, 2, 3
  ), net AS (
    SELECT queue, name, state, sum(jobs) AS jobs, sum(bytes) AS bytes FROM moves GROUP BY 1, 2, 3
  )
  INSERT INTO counts
  SELECT * FROM net WHERE jobs <> 0 OR bytes <> 0
  UNION ALL
  SELECT queue, name, 'ever ' || state, jobs, 0 FROM net WHERE jobs > 0 AND state IN ${FINAL};
  RETURN NULL;
END $$;

-- It deletes journals too. A trigger of their own, for each row, would slow the deleting of all other jobs.
CREATE OR REPLACE FUNCTION count_deleted() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
  journals bigint;
BEGIN
  WITH gone AS (
    SELECT queue, name, state, count(*) AS jobs, sum(${WEIGHT}) AS bytes, count(children_ended) AS kept
    FROM deleted j GROUP BY 1, 2, 3
  ), counted AS (
    INSERT INTO counts SELECT queue, name, state, -jobs, -bytes FROM gone
  )
  SELECT sum(kept) INTO journals FROM gone;
  IF journals > 0 THEN PERFORM delete_journals(ARRAY(SELECT position FROM deleted WHERE ${HAS_JOURNAL})); END IF;
  RETURN NULL;
END $$;

-- Besides the measures, and unless it is brief, gives each queue's 'oldest', as a time in place of a number of jobs.
CREATE OR REPLACE FUNCTION count_jobs(brief boolean) RETURNS TABLE (queue text, measure text, amount bigint) STABLE ${ENTRY} AS $$
#variable_conflict use_column
BEGIN
  RETURN QUERY
  WITH totals AS ${TOTALS}
  SELECT queue, measure, sum(jobs)::bigint FROM totals GROUP BY 1, 2
  UNION ALL (
    SELECT c.queue, 'oldest', to_ms(min(coalesce(oldest.due_at, oldest.added_at)))
    FROM totals c, LATERAL (
      SELECT * FROM jobs j
      WHERE shelf(j.state, j.queue, j.name) = shelf('waiting', c.queue, c.name)
        AND ${TICKET} IS NOT NULL
      ORDER BY j.position + 0 LIMIT 16
    ) oldest
    WHERE c.measure = 'tickets' AND c.jobs > 0 AND NOT brief
    GROUP BY c.queue
  );
END $$;
`;
