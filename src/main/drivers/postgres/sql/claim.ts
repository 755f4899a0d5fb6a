import { ENTRY } from './basics.js';
import { firstHeads, firstTickets } from './lines.js';
import { wireColumns } from './wire.js';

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
-- Caps stand beside names. Queue and state are left out of the answer.
CREATE FUNCTION claim(of_queue text, names text[], caps integer[], wanted integer, lease float8)
RETURNS SETOF wire_job ${ENTRY} AS $$
DECLARE
  moment timestamptz := clock_timestamp();
  plain text[];
  grouped boolean;
  lines heads[];
  last heads;
  taken bigint[] := '{}';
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

  -- A statement of its own, so that it sees data that was replaced just before the ticket was locked.
  IF cardinality(taken) > 0 THEN
    RETURN QUERY
    WITH claimed AS (
      SELECT ${wireColumns({ queue: 'NULL::text', state: 'NULL::text' })} FROM jobs j WHERE j.position = ANY (taken)
    ), leased AS (
      INSERT INTO leases
      SELECT min(token), from_now(lease), array_agg(position), array_agg(token) FROM claimed HAVING count(*) > 0
    )
    SELECT * FROM claimed;
  END IF;
END $$;
`;
