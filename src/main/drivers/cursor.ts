import { refuse } from '../../shared/checks.js';
import type { Query } from './driver.js';

/** For a driver whose cursors are positions. A store would read other text as none, as all, or as its own fault. */
export function byPosition(query: Query): Query {
  const { cursor } = query;
  if (cursor === undefined || /^\d{1,16}$/.test(cursor)) return query;
  return refuse('The cursor', 'the cursor of an earlier page', cursor);
}
