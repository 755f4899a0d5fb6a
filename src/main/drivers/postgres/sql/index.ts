import { ADD } from './add.js';
import { BACKLOGS } from './backlogs.js';
import { BASICS } from './basics.js';
import { CELLS } from './cells.js';
import { CHANGING } from './changing.js';
import { CLAIM } from './claim.js';
import { COUNTS } from './counts.js';
import { JOURNALS } from './journals.js';
import { LINES } from './lines.js';
import { ORDER } from './order.js';
import { POLL } from './poll.js';
import { READING } from './reading.js';
import { SETTLE } from './settle.js';
import { TIDY } from './tidy.js';
import { TURNS } from './turns.js';

/**
 * Every function, as it is today. Each upgrade ends by replacing them all, so changing one takes a new version,
 * even an empty one. Workers of the last release call them meanwhile, so what those call keeps its signature.
 */
export const FUNCTIONS = [
  BASICS,
  COUNTS,
  LINES,
  TURNS,
  ORDER,
  JOURNALS,
  ADD,
  CLAIM,
  SETTLE,
  POLL,
  READING,
  BACKLOGS,
  CHANGING,
  CELLS,
  TIDY,
].join('');
