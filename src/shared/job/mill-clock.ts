import { monotonicOrigin, now } from '../clock.js';
import type { Link } from './link.js';

/** In a lane's process the mill's clock reads this much more than `now`. */
let shift = 0;
let compared: Promise<void> | undefined;

/** What `now` reads on the mill's main thread. In a lane's process, `compareClocks` must have resolved. */
export const millTime = (): number => now() + shift;

/** The mill is asked once. */
export function compareClocks(link: Link): Promise<void> {
  compared ??= link.call<number>('clock').then((origin) => {
    shift = monotonicOrigin() - origin;
  });
  return compared;
}
