import { ENTRY, jobAt, SHARED } from './basics.js';
import { firstHeads, firstTickets } from './lines.js';
import { firstTurn } from './turns.js';
import { WIRE_CLAIMED } from './wire.js';

/** While all jobs are small, this spares a claim the adding up. It reads the index `tickets_large`. */
const MAY_OVERFLOW = `(
  SELECT wanted::bigint * coalesce(max(bytes), 1024) >= room FROM tickets WHERE bytes > 1024)`;

/**
 * The rows of a WITH query, up to the one with which their `bytes` use up `room`. The server makes such rows
 * only as they are asked for, so it locks at most one more.
 */
const fitting = (rows: string): string => `(
  SELECT * FROM ${rows} LIMIT (
    SELECT place FROM (
      SELECT row_number() OVER so_far AS place, sum(bytes) OVER so_far AS total FROM ${rows}
      WINDOW so_far AS (ROWS UNBOUNDED PRECEDING)
    ) sums WHERE ${MAY_OVERFLOW} AND total >= room LIMIT 1))`;

/** Deletes the tickets of `query` that fit, appends their positions to `taken`, and notes their own lines. */
const take = (query: string): string => `
  WITH offered AS MATERIALIZED (${query}), gone AS (
    DELETE FROM tickets WHERE ctid = ANY (ARRAY(SELECT ticket FROM ${fitting('offered')} f))
    RETURNING name, position, line, bytes
  ), counted AS (
    INSERT INTO counts SELECT of_queue, name, 'tickets', -count(*) FROM gone GROUP BY name
  )
  SELECT taken || array_agg(position), array_agg(DISTINCT line) FILTER (WHERE line NOT IN ('', ${SHARED})),
    room - coalesce(sum(bytes), 0)
  INTO taken, shortened, room FROM gone`;

/** The same for jobs without a group, with less for the server to set up. It takes none if they `overflow`. */
const takeSmall = (query: string): string => `
  WITH bound AS MATERIALIZED (SELECT ${MAY_OVERFLOW} AS may_overflow), gone AS (
    DELETE FROM tickets WHERE NOT (SELECT may_overflow FROM bound) AND ctid = ANY (ARRAY(${query}))
    RETURNING name, position
  ), counted AS (
    INSERT INTO counts SELECT of_queue, name, 'tickets', -count(*) FROM gone GROUP BY name
  )
  SELECT taken || array_agg(position), (SELECT may_overflow FROM bound) INTO taken, overflow FROM gone`;

const lockFirst = (line: string, name: string, count: string): string =>
  `LATERAL ${firstTickets('of_queue', line, name, `LIMIT ${count} FOR UPDATE SKIP LOCKED`)} t`;

const hasTickets = (line: string): string =>
  `EXISTS (SELECT FROM ${firstTickets('of_queue', line, 'n', 'LIMIT 1')} t)`;

/** Merges the lines without locks, to learn the share of each. Only that share is then locked. */
const MERGE = `
  WITH front AS MATERIALIZED (
    SELECT t.rank, t.position, t.line, t.name, NULL::tid AS ticket, t.bytes FROM (
      SELECT '' AS line, n AS name, wanted AS most FROM unnest(plain) n
      UNION ALL
      SELECT line, name, least(caps[array_position(names, name)], wanted - ordinality + 1)
      FROM unnest(lines) WITH ORDINALITY
    ) l, LATERAL (
      SELECT * FROM tickets t WHERE t.queue = of_queue AND t.line = l.line AND t.name = l.name
        AND (t.rank, t.position) <= (last.rank, last.position)
      ORDER BY t.rank, t.position LIMIT l.most
    ) t
    UNION ALL
    SELECT rank, position, NULL, NULL, ticket, (SELECT bytes FROM tickets WHERE ctid = ticket) FROM unnest(shared)
    ORDER BY rank, position LIMIT wanted
  ), merged AS ${fitting('front')}
  SELECT ticket, rank, position, bytes FROM merged WHERE ticket IS NOT NULL
  UNION ALL
  SELECT t.ctid, t.rank, t.position, t.bytes
  FROM (SELECT line, name, count(*) AS share FROM merged WHERE ticket IS NULL GROUP BY line, name) s,
    ${lockFirst('s.line', 's.name', 's.share')}
  ORDER BY rank, position`;

const firstPlain = (columns: string): string =>
  `SELECT ${columns} FROM unnest(plain) n, ${lockFirst(`''`, 'n', 'wanted')} LIMIT wanted - cardinality(taken)`;

export const CLAIM = `
-- Caps stand beside names, and the tenants whose turn was last beside ranks. Returns the id of the lease in a row
-- of its own, then the jobs: in the order of turns if any has a tenant, and otherwise in any.
CREATE OR REPLACE FUNCTION claim(
  of_queue text, names text[], caps integer[], wanted integer, lease float8, room bigint,
  ranks float8[], lasts text[], excepted text[]
) RETURNS SETOF wire_job ${ENTRY} AS $$
DECLARE
  moment timestamptz := clock_timestamp();
  plain text[];
  grouped boolean;
  turning boolean;
  offers offer[];
  lines heads[];
  shared candidate[];
  shortened text[];
  overflow boolean;
  last heads;
  taken bigint[] := '{}';
  receipt wire_job;
  low bigint;
  high bigint;
BEGIN
  SELECT array_agg(n) FILTER (WHERE ${hasTickets(`''`)}),
    bool_or(${hasTickets(SHARED)} OR EXISTS (SELECT FROM ${firstHeads('of_queue', 'n', '1')} h)
      OR ${firstTurn('n')} IS NOT NULL)
      OR EXISTS (SELECT FROM parks WHERE until <= moment AND queue IS NOT DISTINCT FROM of_queue)
  INTO plain, grouped FROM unnest(names) n;

  IF grouped THEN
    PERFORM pg_advisory_xact_lock(lock_key('queue ' || of_queue));
    SELECT * INTO lines, shared FROM grouped_front(of_queue, names, caps, wanted);
    turning := EXISTS (SELECT FROM unnest(names) n WHERE ${firstTurn('n')} IS NOT NULL);
  END IF;

  IF turning OR lines IS NOT NULL OR shared IS NOT NULL OR cardinality(plain) > 1 THEN
    -- With a head for every job wanted, nothing behind the last head can be among the first.
    last := coalesce(lines[wanted], ('Infinity', 0, '', '', '', NULL)::heads);
    IF turning THEN
      IF num_nonnulls(plain, lines, shared) > 0 THEN offers := ARRAY(SELECT ROW(m.*)::offer FROM (${MERGE}) m); END IF;
      offers := first_turns(of_queue, names, caps, wanted, ranks, lasts, excepted, offers);
      ${take('SELECT * FROM unnest(offers)')};
      taken := ARRAY(SELECT position FROM unnest(offers) LIMIT cardinality(taken));
    ELSE
      ${take(MERGE)};
    END IF;
    IF shortened IS NOT NULL THEN PERFORM mend_heads(of_queue, shortened); END IF;
  END IF;

  -- The only step for a single line. After a merge, it makes up for tickets that another claim got first.
  IF plain IS NOT NULL AND cardinality(taken) < wanted AND room > 0 THEN
    ${takeSmall(firstPlain('t.ctid'))};
    IF overflow THEN
      ${take(firstPlain('t.ctid AS ticket, t.bytes'))};
    END IF;
  END IF;

  IF cardinality(taken) = 0 THEN RETURN; END IF;
  INSERT INTO leases VALUES (nextval('numbers'), from_now(lease), taken) RETURNING id INTO receipt.position;
  RETURN NEXT receipt;

  -- In a statement of their own, the jobs have any data that was replaced just before the ticket was locked.
  IF turning THEN
    RETURN QUERY SELECT ${WIRE_CLAIMED} FROM unnest(taken) place, ${jobAt('place')} j;
    RETURN;
  END IF;
  -- Jobs that were added together are read in one scan, without a descent of the index for each.
  SELECT min(position), max(position) INTO low, high FROM (SELECT unnest(taken) AS position) t;
  IF high - low + 1 = cardinality(taken) THEN
    RETURN QUERY SELECT ${WIRE_CLAIMED} FROM jobs j WHERE j.position BETWEEN low AND high;
  ELSE
    RETURN QUERY SELECT ${WIRE_CLAIMED} FROM jobs j WHERE j.position = ANY (taken);
  END IF;
END $$;

-- Makes several claims, and begins the rows of each with an empty one. They must come in the order of their queues,
-- whose locks are held to the end.
CREATE OR REPLACE FUNCTION claim_each(requests json) RETURNS SETOF wire_job ${ENTRY} AS $$
DECLARE
  r record;
  empty wire_job;
BEGIN
  FOR r IN SELECT * FROM json_to_recordset(requests) AS (
    queue text, names text[], caps integer[], wanted integer, lease float8, room bigint,
    ranks float8[], lasts text[], excepted text[]
  ) LOOP
    RETURN NEXT empty;
    RETURN QUERY SELECT * FROM claim(r.queue, r.names, r.caps, r.wanted, r.lease, r.room, r.ranks, r.lasts, r.excepted);
  END LOOP;
END $$;

-- Only processes of version 1 call this. They would take a job out of its tenant's group, start it after it has
-- expired, or ignore its journal, so a claim that meets a job which they do not understand is undone.
CREATE OR REPLACE FUNCTION claim(of_queue text, names text[], caps integer[], wanted integer, lease float8)
RETURNS SETOF wire_job ${ENTRY} AS $$
DECLARE
  claimed wire_job[] := ARRAY(
    SELECT c FROM claim(of_queue, names, caps, wanted, lease, ${Number.MAX_SAFE_INTEGER}, NULL, NULL, NULL) c);
BEGIN
  PERFORM FROM unnest(claimed) c, ${jobAt('c.position')} j
  WHERE num_nonnulls(j.tenant, j.ordered, j.expires_at, j.children_ended) > 0;
  IF FOUND THEN
    RAISE feature_not_supported USING MESSAGE = format(
      'the queue "%s" has jobs with an order key, a tenant, an expiry or steps. Upgrade threadmill to run them.',
      of_queue);
  END IF;
  RETURN QUERY SELECT * FROM unnest(claimed);
END $$;
`;
