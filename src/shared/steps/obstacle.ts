import { holdsMovedBuffers, type Payload } from '../codec/payload.js';
import type { Definition } from '../definition.js';

export const IN_BATCHES = 'it runs in batches. Give it "run" instead';

/**
 * Why a job cannot have steps, if it cannot. Each of these would not be the same job when it runs again.
 * `advice` follows the reason if that is moved data.
 */
export function obstacleOf(
  { batch }: Definition,
  isStreamed: boolean,
  data: Payload,
  advice = '',
): string | undefined {
  if (batch) return IN_BATCHES;
  if (isStreamed) return 'it is streamed to its caller';
  return holdsMovedBuffers(data) ? `its data was moved to it${advice}` : undefined;
}
