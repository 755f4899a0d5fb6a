import { Alarm, now } from '../../shared/clock.js';
import type { StoredJob } from '../drivers/stored-job.js';

/** With this many throttled jobs from one claim, their way back takes long enough for the next claim not to wait. */
const MANY = 1000;

/** How limits have lately held back one queue. Times are readings of `now`. */
export class Throttling {
  /** Until then its rate allows nothing. */
  heldUntil = 0;
  /** The most jobs worth claiming at once, going by what its rate last allowed. */
  ration = Infinity;
  grantedAt = 0;
  /** A schema has yet to pass the data of jobs that are asking, and the next must not overtake them. */
  validating = false;
  /**
   * By group, the first of its jobs that are on their way back to the store. Its later jobs follow, so that no job
   * overtakes one of its group. So do the returned ones, if a claim brings them again before this is cleared.
   */
  readonly returning = new Map<string, StoredJob>();
  /** Some of those jobs are with the settler. */
  unsettled = false;
  /** How many it has sent back in all. */
  sent = 0;
  /**
   * The highest priority of the excess jobs that were sent back while the latest claim was under way. That claim's jobs
   * of this priority or lower go back too, or they would overtake those.
   */
  shed = -Infinity;
  /** How many were throttled since the last claim began. */
  throttled = 0;
  /** Some were throttled just before the last claim, which may have found nothing for that reason. */
  claimFollowsRefusal = false;
  /** The last claim brought all that it asked for. */
  claimWasFull = false;
  /** How many jobs the last claim took beyond its need, to get past throttled groups. */
  surplus = 0;
  /** The job names of which the last claim brought a tenant's jobs without their keys. A cap would hide those behind. */
  readonly uncapped = new Set<string>();
  /** How many groups were refused since a job was granted, or a claim had bytes to spare. */
  largeRefusals = 0;
  #granted = 0;
  #alarm: Alarm | undefined;
  #sentBeforeClaim = 0;
  /** Since claims have been full, one has brought many jobs only to send them after others. */
  #wastedClaim = false;

  /**
   * Jobs that are on their way back could be overtaken, or kept from starting by claims that never pause. So a queue waits
   * for them, unless it is getting past a mass of throttled jobs and has sent back no other.
   */
  get mayClaim(): boolean {
    if (this.returning.size === 0) return true;
    return this.claimWasFull && this.throttled >= MANY && this.#sentUnthrottled === 0 && !this.#wastedClaim;
  }

  get #sentUnthrottled(): number {
    return this.sent - this.#sentBeforeClaim - this.throttled;
  }

  claimBegins(surplus: number): void {
    this.#wastedClaim = this.claimWasFull && (this.#wastedClaim || this.#sentUnthrottled >= MANY);
    this.#sentBeforeClaim = this.sent;
    this.surplus = surplus;
    this.claimFollowsRefusal = this.throttled > 0;
    this.throttled = 0;
  }

  /** Whether a job comes after one of this group that is on its way back. An earlier one stays, and keeps its turn. */
  mustFollow({ priority, position }: StoredJob, group: string): boolean {
    const first = this.returning.size > 0 ? this.returning.get(group) : undefined;
    return first !== undefined && (first.priority - priority || position - first.position) >= 0;
  }

  granted(time: number): void {
    this.grantedAt = time;
    this.largeRefusals = 0;
    this.ration = Math.max(this.ration, 2 * ++this.#granted + 1);
  }

  refusedByRate(): void {
    this.ration = 2 * this.#granted + 1;
    this.#granted = 0;
  }

  hold(wait: number, then: () => void): void {
    this.heldUntil = now() + wait;
    this.#alarm?.clear();
    this.#alarm = new Alarm(then);
    this.#alarm.ringBy(this.heldUntil);
  }
}
