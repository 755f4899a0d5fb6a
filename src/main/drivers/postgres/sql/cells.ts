import { ENTRY } from './basics.js';

const UNEXPIRED = `coalesce(c.expires_at, 'infinity') > moment`;

const CHANGES =
  'json_to_recordset(changes) n (key text, guarded boolean, expect text, value text, ttl float8)';

export const CELLS = `
-- Returns the time in a row without a key, then the cells with these keys or within this range.
CREATE FUNCTION read_cells(keys text[], first text, last text) RETURNS TABLE (key text, value text) ${ENTRY} AS $$
DECLARE
  moment timestamptz := clock_timestamp();
BEGIN
  RETURN QUERY
  SELECT NULL::text, to_ms(date_trunc('milliseconds', moment))::text
  UNION ALL
  SELECT c.key, c.value FROM cells c WHERE c.key = ANY (keys) AND ${UNEXPIRED}
  UNION ALL
  SELECT c.key, c.value FROM cells c WHERE c.key BETWEEN first AND last AND ${UNEXPIRED};
END $$;

CREATE FUNCTION swap_cells(changes json) RETURNS boolean ${ENTRY} AS $$
DECLARE
  moment timestamptz;
BEGIN
  -- Locks every key, in order. A missing cell has no row to lock, so an expired one is made for it.
  INSERT INTO cells SELECT n.key, '', '-infinity' FROM ${CHANGES} ORDER BY n.key COLLATE "C"
  ON CONFLICT (key) DO UPDATE SET value = '' WHERE false;
  moment := clock_timestamp();

  PERFORM FROM ${CHANGES} WHERE n.guarded
    AND n.expect IS DISTINCT FROM (SELECT c.value FROM cells c WHERE c.key = n.key AND ${UNEXPIRED});
  IF FOUND THEN RETURN false; END IF;

  INSERT INTO cells
  SELECT n.key, coalesce(n.value, ''),
    CASE WHEN n.value IS NULL THEN '-infinity' WHEN n.ttl IS NOT NULL THEN from_now(n.ttl) END
  FROM ${CHANGES}
  ON CONFLICT (key) DO UPDATE SET value = excluded.value, expires_at = excluded.expires_at;
  RETURN true;
END $$;
`;
