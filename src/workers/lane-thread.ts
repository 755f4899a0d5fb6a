import type { Movable } from '../shared/codec/payload.js';
import { type FromLane, flatten, type Opening } from '../shared/lane/protocol.js';
import { Slots } from '../shared/lane/slots.js';
import { Lane } from './lane.js';
import { openLane } from './open-lane.js';

/**
 * The Piscina task. It returns once the lane is running: Piscina keeps the process alive while a task is
 * open, and an idle lane must not.
 */
export default function openThreadLane(opening: Opening): Promise<string> {
  const slots = new Slots(opening.memory);
  const lane = new Lane(opening, slots, (message: FromLane, moved?: Movable[]) => {
    opening.port.postMessage(flatten(message), moved);
    slots.didPost();
  });
  return openLane(lane);
}
