import { Alarm, now } from '../../shared/clock.js';
import { isError, toError } from '../../shared/failure.js';
import type { KeepAlive } from '../runtime/keep-alive.js';
import { Serial } from '../runtime/serial.js';
import type { JobStore } from '../store/job-store.js';
import { Backlog } from './backlog.js';
import { type Account, covers, idOf } from './charge.js';
import type { Ledger } from './ledger.js';
import {
  type Answer,
  AT_ONCE,
  isRefusal,
  type LimitListener,
  type LimitStore,
  type PermitRefusal,
  type Request,
} from './limit-store.js';
import { LocalLimitStore } from './local-limit-store.js';
import { Notices } from './notices.js';
import { type Applicant, Permit, Quickest, RecentStarts } from './permit.js';
import { SharedLimitStore } from './shared-limit-store.js';
import { Waitlist } from './waitlist.js';

/**
 * Where the jobs and the throttled calls of one connection get their permits. All that is asked in one turn goes
 * to the store together, so a claim's jobs get theirs in one block.
 */
export class PermitLine {
  readonly limits: LimitStore;
  /** Whether this process has ever paused a limit by hand. */
  hasPausedByHand = false;
  readonly #waitlist: Waitlist;
  readonly #starts: RecentStarts;
  readonly #notices: Notices | undefined;
  readonly #rounds = new Serial(async () => void this.#round());
  /** The jobs' permits for the next round. */
  #fresh: Permit[] = [];
  readonly #backlogs = new Map<string, Backlog>();
  readonly #awake = new Set<Backlog>();
  /** By owner and in order: the permits that are not due yet, and those that would overtake them. */
  readonly #booked = new Map<string, Permit[]>();
  readonly #nextDue = new Alarm(() => this.#grantDue());
  readonly #quickest = new Map<unknown, Quickest>();

  constructor(
    private readonly connection: JobStore,
    private readonly keepAlive: KeepAlive,
    private readonly halted: LimitListener['halted'],
  ) {
    const { durable, driver, hints } = connection;
    const listener = { halted, freed: (account: Account) => this.#freed(account) };
    this.limits = durable ? new SharedLimitStore(connection, listener) : new LocalLimitStore(listener);
    this.#waitlist = new Waitlist(() => 5 + 3 * this.limits.latency, durable ? connection.lease : Infinity);
    this.#starts = new RecentStarts(this.limits);
    // A refusal that is on its way may be older than the news, and must be on the waitlist by then.
    const heard = (account: string) => void this.limits.caughtUp().then(() => this.#waitlist.freed(account));
    if (durable) hints.listen((hint) => hint.kind === 'changed' && heard(hint.topic));
    this.#notices = durable && !driver.channel ? new Notices(connection, heard) : undefined;
  }

  /** `kind` stands for the work, whose quickest run shows how late a start may have been. */
  permitFor(request: Request, kind: unknown, applicant: Applicant, books?: boolean): Permit {
    let quickest = this.#quickest.get(kind);
    if (!quickest) {
      quickest = new Quickest();
      this.#quickest.set(kind, quickest);
    }
    return new Permit(request, books, applicant, quickest, this.#starts);
  }

  /** A job is never answered within this call. A throttled call may be, and goes `ahead` if it is being repeated. */
  join(permit: Permit, ahead = false): void {
    if (!permit.waits) {
      if (this.#fresh.push(permit) === 1) void this.#rounds.request();
      return;
    }
    const { limits } = this;
    const known = this.#backlogs.get(permit.owner);
    if (known) {
      known.add(permit, ahead);
      if (known.halted && permit.applicant.leaves) known.wake();
    } else if (limits instanceof LocalLimitStore && limits.take([permit])[0] === AT_ONCE)
      this.#grant(permit, AT_ONCE);
    else this.#openBacklog(permit);
  }

  /** Returns how long to wait before asking again, and calls `wake` if there is reason to ask sooner. */
  wait({ charge, wait }: PermitRefusal, name: string, wake: () => void): number {
    const { durable, driver } = this.connection;
    // News of a free place may be lost, and a store without a channel brings none.
    const known = wait === Infinity && durable ? (driver.channel ? 1000 : 200) : wait;
    const sleep = this.#waitlist.add(idOf(charge), name, known, charge.places > 0, wake);
    this.#notices?.followFor(Math.min(known, sleep));
    return sleep;
  }

  /** Whether anyone in this process waits for one of a request's accounts. */
  hasWaiters({ charges }: Request): boolean {
    return charges.some((charge) => this.#waitlist.has(idOf(charge)));
  }

  pause(account: Account, delay: number): void {
    this.limits
      .amend(account, (ledger, time) => ledger.pause(time + delay))
      .catch((error) => this.connection.failed(error));
  }

  pauseByHand(account: Account): Promise<void> {
    this.hasPausedByHand = true;
    const stored = this.limits.amend(account, (ledger) => {
      ledger.pausedByHand = true;
    });
    this.halted((each) => covers(account, each));
    return stored;
  }

  /** Makes a change that may give an account room, and tells those who wait for it, in every process. */
  async ease(account: Account, change: (ledger: Ledger) => void): Promise<void> {
    await this.limits.amend(account, change);
    this.#freed(account);
    await this.#notices?.post(idOf(account));
  }

  /** Fails the calls that still wait. Resolves when the store has heard of all that was released. */
  close(error: Error): Promise<void> {
    for (const backlog of this.#backlogs.values()) this.#failBacklog(backlog, error);
    this.#waitlist.close();
    this.#nextDue.clear();
    this.#starts.close();
    return this.limits.close();
  }

  #openBacklog(first: Permit): void {
    const backlog: Backlog = new Backlog(first.owner, () => {
      if (this.#backlogs.get(backlog.owner) !== backlog || backlog.asking) return;
      backlog.alarm.clear();
      this.#awake.add(backlog);
      void this.#rounds.request();
    });
    backlog.add(first, false);
    this.#backlogs.set(backlog.owner, backlog);
    this.keepAlive.hold();
    backlog.wake();
  }

  /** Calls come before jobs, since a call that waits may be holding a thread. */
  #round(): void {
    for (const backlog of this.#awake) {
      const permits = backlog.next();
      this.#ask(permits).then(
        (answers) => this.#answerCalls(backlog, permits, answers),
        (error) => this.#failBacklog(backlog, toError(error)),
      );
    }
    this.#awake.clear();
    const fresh = this.#fresh.filter(({ state }) => state === 'asked');
    this.#fresh = [];
    if (fresh.length === 0) return;
    this.#ask(fresh).then(
      (answers) => this.#answerJobs(fresh, answers),
      (error) => {
        for (const permit of fresh) fail(permit, toError(error), true);
      },
    );
  }

  async #ask(permits: readonly Permit[]): Promise<Answer[]> {
    return this.limits.take(permits);
  }

  #answerJobs(permits: readonly Permit[], answers: readonly Answer[]): void {
    permits.forEach((permit, index) => {
      const answer = answers[index] as Answer;
      if (typeof answer === 'number') this.#grant(permit, answer);
      else if (isError(answer)) fail(permit, answer, false);
      else if (permit.state === 'asked') permit.applicant.refused?.(answer);
    });
  }

  #answerCalls(backlog: Backlog, permits: readonly Permit[], answers: readonly Answer[]): void {
    const answered = answers.findIndex(isRefusal);
    for (const [index, answer] of answers.entries()) {
      if (typeof answer === 'number') this.#grant(permits[index] as Permit, answer);
      else if (isError(answer)) fail(permits[index] as Permit, answer, false);
    }
    backlog.putBack(answered < 0 ? [] : permits.slice(answered));
    const refusal = answers[answered] as PermitRefusal | undefined;
    backlog.halted = refusal?.halt !== undefined;
    if (refusal?.halt) {
      for (const permit of backlog.all)
        if (permit.applicant.leaves) fail(permit, permit.applicant.leaves(refusal), false);
      backlog.dropGone();
    }
    if (backlog.isEmpty) this.#closeBacklog(backlog);
    else if (refusal) backlog.alarm.ringBy(now() + this.wait(refusal, backlog.owner, backlog.wake));
    else backlog.wake();
  }

  #grant(permit: Permit, dueAt: number): void {
    if (permit.state !== 'asked') {
      for (const charge of permit.charges) this.limits.release(charge, true);
      return;
    }
    permit.state = 'granted';
    if (!this.#waitlist.isEmpty) for (const charge of permit.charges) this.#waitlist.granted(idOf(charge));
    const booked = this.#booked.size > 0 ? this.#booked.get(permit.owner) : undefined;
    if (!booked && (dueAt === AT_ONCE || dueAt <= now())) return void permit.applicant.granted(permit);
    permit.dueAt = dueAt;
    if (booked) booked.push(permit);
    else this.#booked.set(permit.owner, [permit]);
    this.#nextDue.ringBy(dueAt);
    permit.applicant.booked?.();
  }

  #grantDue(): void {
    const time = now();
    for (const [owner, permits] of this.#booked) {
      const early = permits.findIndex(({ state, dueAt }) => state === 'granted' && dueAt > time);
      const due = permits.splice(0, early < 0 ? permits.length : early);
      if (permits[0]) this.#nextDue.ringBy(permits[0].dueAt);
      else this.#booked.delete(owner);
      for (const permit of due) if (permit.state === 'granted') permit.applicant.granted(permit);
    }
  }

  #failBacklog(backlog: Backlog, error: Error): void {
    this.#closeBacklog(backlog);
    for (const permit of backlog.all) fail(permit, error, true);
  }

  #closeBacklog(backlog: Backlog): void {
    if (this.#backlogs.get(backlog.owner) !== backlog) return;
    backlog.alarm.clear();
    this.#backlogs.delete(backlog.owner);
    this.#awake.delete(backlog);
    this.keepAlive.release();
  }

  #freed(account: Account): void {
    this.#waitlist.freed(idOf(account));
    if (this.connection.durable) this.connection.hints.send([{ kind: 'changed', topic: idOf(account) }]);
  }
}

function fail(permit: Permit, error: Error, transient: boolean): void {
  if (permit.state !== 'asked') return;
  permit.state = 'released';
  permit.applicant.failed(error, transient);
}
