/** A job as it travels to the driver. `toJob` reads the columns by their place. */
export const WIRE = `
CREATE TYPE wire_job AS (
  position bigint, token bigint, id text, name text, queue text, state text, added_at bigint, data text,
  options text, priority float8, limit_group text, key text, parent text, due_at bigint, lost integer,
  attempts integer, started_at bigint, finished_at bigint, result text, error text, trail text
);
`;

/** The job `j` as a `wire_job`. */
export const wireColumns = ({ queue = 'j.queue', state = 'j.state', brief = 'false' } = {}): string => `
  j.position, j.token, j.id, j.name, ${queue}, ${state}, to_ms(j.added_at), CASE WHEN NOT ${brief} THEN j.data END,
  j.options, j.priority, j.limit_group, j.key, j.parent, to_ms(j.due_at), j.lost, j.attempts, to_ms(j.started_at),
  to_ms(j.finished_at), j.result, j.error, CASE WHEN NOT ${brief} THEN j.trail END`;
