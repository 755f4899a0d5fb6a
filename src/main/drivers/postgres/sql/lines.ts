const firstTicket = (line: string): string => `(
  SELECT * FROM tickets t WHERE t.queue = of_queue AND t.line = ${line} ORDER BY t.name, t.rank, t.position LIMIT 1)`;

const isParked = (line: string): string =>
  `EXISTS (SELECT FROM parks p WHERE p.queue = of_queue AND p.line = ${line} OFFSET 0)`;

/** The first heads of one queue and name. */
export const firstHeads = (queue: string, name: string, count: string): string => `(
  SELECT * FROM heads h WHERE h.queue = ${queue} AND h.name = ${name} AND h.position > 0
  ORDER BY h.rank, h.position LIMIT ${count})`;

/** The first tickets of one line. */
export const firstTickets = (queue: string, line: string, name: string, rest: string): string => `(
  SELECT t.ctid, t.rank FROM tickets t WHERE t.queue = ${queue} AND t.line = ${line} AND t.name = ${name}
  ORDER BY t.rank, t.position ${rest})`;

/**
 * The tickets of a group form a line, and `heads` puts the lines in order, so a claim reads neither every
 * group nor a parked one's backlog.
 *
 * Each line that has tickets and is not parked has a head at or before its first ticket. Whoever issues
 * tickets just appends heads, and takes no lock. Heads that turn out to be early or spare are mended when
 * they come to the front, by the one transaction that holds the queue's advisory lock.
 */
export const LINES = `
CREATE FUNCTION lock_key(what text) RETURNS bigint LANGUAGE sql STABLE AS
  $$ SELECT hashtextextended(current_schema || ' ' || what, 0) $$;

-- One statement, hence one snapshot: it deletes no head whose tickets it cannot see.
CREATE FUNCTION mend_heads(of_queue text, lines text[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  WITH old AS (DELETE FROM heads WHERE line = ANY (lines) AND queue = of_queue)
  INSERT INTO heads
  SELECT first.* FROM (SELECT DISTINCT unnest(lines) AS line) l, LATERAL ${firstTicket('l.line')} first
  WHERE NOT ${isParked('l.line')};
END $$;

-- Ends the parks that are over, and returns the first lines of these names, in order, with true heads.
CREATE FUNCTION first_lines(of_queue text, names text[], wanted integer) RETURNS heads[] LANGUAGE plpgsql AS $$
DECLARE
  moment timestamptz := clock_timestamp();
  front heads[];
  wrong text[];
BEGIN
  WITH ended AS (
    DELETE FROM parks WHERE ctid = ANY (ARRAY(
      SELECT ctid FROM parks WHERE until <= moment AND queue IS NOT DISTINCT FROM of_queue FOR UPDATE SKIP LOCKED))
    RETURNING line
  )
  SELECT array_agg(line) INTO wrong FROM ended;
  LOOP
    IF wrong IS NOT NULL THEN PERFORM mend_heads(of_queue, wrong); END IF;
    SELECT array_agg((f.rank, f.position, f.queue, f.line, f.name)::heads ORDER BY f.rank, f.position),
      array_agg(f.line) FILTER (
        WHERE f.spare OR (first.rank, first.position) IS DISTINCT FROM (f.rank, f.position) OR ${isParked('f.line')})
    INTO front, wrong
    FROM (
      SELECT h.*, h.position = lag(h.position) OVER (ORDER BY h.rank, h.position) AS spare
      FROM unnest(names) n, LATERAL ${firstHeads('of_queue', 'n', 'wanted')} h
      ORDER BY h.rank, h.position LIMIT wanted
    ) f LEFT JOIN LATERAL ${firstTicket('f.line')} first ON true;
    EXIT WHEN wrong IS NULL;
  END LOOP;
  RETURN front;
END $$;
`;
