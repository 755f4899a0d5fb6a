import { ENTRY } from './basics.js';
import { firstHeads, firstTickets } from './lines.js';
import { WIRE_CLAIMED } from './wire.js';

/** Deletes the tickets that `source` yields as `t`, and appends their positions to `taken`. */
const take = (source: string): string => `
  WITH gone AS (
    DELETE FROM tickets WHERE ctid = ANY (ARRAY(SELECT t.ctid FROM ${source})) RETURNING name, position
  ), counted AS (
    INSERT INTO counts SELECT of_queue, name, 'tickets', -count(*) FROM gone GROUP BY name
  )
  SELECT taken || array_agg(position) INTO taken FROM gone`;

const lockFirst = (line: string, name: string, count: string): string =>
  `LATERAL ${firstTickets('of_queue', line, name, `LIMIT ${count} FOR UPDATE SKIP LOCKED`)} t`;

export const CLAIM = `
-- Caps stand beside names. Returns the id of the lease in a row of its own, then the jobs.
CREATE FUNCTION claim(of_queue text, names text[], caps integer[], wanted integer, lease float8)
RETURNS SETOF wire_job ${ENTRY} AS $$
DECLARE
  moment timestamptz := clock_timestamp();
  plain text[];
  grouped boolean;
  lines heads[];
  last heads;
  taken bigint[] := '{}';
  receipt wire_job;
  low bigint;
  high bigint;
BEGIN
  SELECT array_agg(n) FILTER (WHERE EXISTS (SELECT FROM ${firstTickets('of_queue', `''`, 'n', 'LIMIT 1')} t)),
    bool_or(EXISTS (SELECT FROM ${firstHeads('of_queue', 'n', '1')} h))
      OR EXISTS (SELECT FROM parks WHERE until <= moment AND queue IS NOT DISTINCT FROM of_queue)
  INTO plain, grouped FROM unnest(names) n;

  IF grouped THEN
    PERFORM pg_advisory_xact_lock(lock_key('queue ' || of_queue));
    lines := first_lines(of_queue,
      ARRAY(SELECT n FROM unnest(names, caps) c (n, cap) WHERE cap > 0), wanted);
  END IF;

  -- Several lines are merged without locks, to learn the share of each. Only that share is then locked.
  IF lines IS NOT NULL OR cardinality(plain) > 1 THEN
    -- With a head for every job wanted, nothing behind the last head can be among the first.
    last := coalesce(lines[wanted], ('Infinity', 0, '', '', '')::heads);
    ${take(`(
      SELECT line, name, count(*) AS share FROM (
        SELECT t.* FROM (
          SELECT '' AS line, n AS name, wanted AS most FROM unnest(plain) n
          UNION ALL
          SELECT line, name, least(caps[array_position(names, name)], wanted - ordinality + 1)
          FROM unnest(lines) WITH ORDINALITY
        ) l, LATERAL (
          SELECT * FROM tickets t WHERE t.queue = of_queue AND t.line = l.line AND t.name = l.name
            AND (t.rank, t.position) <= (last.rank, last.position)
          ORDER BY t.rank, t.position LIMIT l.most
        ) t
        ORDER BY t.rank, t.position LIMIT wanted
      ) merged GROUP BY line, name
    ) s, ${lockFirst('s.line', 's.name', 's.share')}`)};
    IF lines IS NOT NULL THEN
      PERFORM mend_heads(of_queue, ARRAY(SELECT line FROM unnest(lines) WHERE position = ANY (taken)));
    END IF;
  END IF;

  -- The only step for a single line. After a merge, it makes up for tickets that another claim got first.
  IF plain IS NOT NULL AND cardinality(taken) < wanted THEN
    ${take(`unnest(plain) n, ${lockFirst(`''`, 'n', 'wanted')} LIMIT wanted - cardinality(taken)`)};
  END IF;

  IF cardinality(taken) = 0 THEN RETURN; END IF;
  INSERT INTO leases VALUES (nextval('numbers'), from_now(lease), taken) RETURNING id INTO receipt.position;
  RETURN NEXT receipt;

  -- In a statement of their own, the jobs have any data that was replaced just before the ticket was locked.
  -- Jobs that were added together are read in one scan, without a descent of the index for each.
  SELECT min(position), max(position) INTO low, high FROM (SELECT unnest(taken) AS position) t;
  IF high - low + 1 = cardinality(taken) THEN
    RETURN QUERY SELECT ${WIRE_CLAIMED} FROM jobs j WHERE j.position BETWEEN low AND high;
  ELSE
    RETURN QUERY SELECT ${WIRE_CLAIMED} FROM jobs j WHERE j.position = ANY (taken);
  END IF;
END $$;
`;
