// A wait that has lost a `Promise.race` must neither suspend the job nor take an event, and the language does not tell a
// promise that it has lost. But `race` and `any` give all their contenders the same built-in function to call, so once
// one has called it, the others know. Whatever else is done with a promise counts as waiting for it.

type Callback = ((value: never) => unknown) | null | undefined;

/** The built-in callbacks that were given to `then`: to how many promises, and whether one has been called. */
const uses = new WeakMap<object, { contenders: number; isCalled: boolean }>();

const isBuiltIn = (callback: Callback): boolean =>
  callback?.name === '' && Function.prototype.toString.call(callback).includes('[native code]');

function useOf(callback: Callback) {
  const use = (callback && uses.get(callback)) || { contenders: 0, isCalled: false };
  if (callback) uses.set(callback, use);
  use.contenders++;
  return use;
}

/** Who waits for the promise of a step, or for one that `then` has made from it. */
export class Interest {
  /** Called when the job turns to the promise again. */
  renewed: (() => void) | undefined;
  /** How often it was given to `await` or `Promise.resolve`, and not by a combinator that then called `then`. */
  #awaits = 0;
  readonly #combinators: ReturnType<typeof useOf>[][] = [];
  readonly #derived: Interest[] = [];

  constructor(private readonly source?: Interest) {}

  /** All who waited for it have been answered by another promise. */
  get isLost(): boolean {
    return (
      this.#awaits === 0 &&
      this.#combinators.length + this.#derived.length > 0 &&
      this.#combinators.every((pair) => pair.some(({ isCalled }) => isCalled)) &&
      this.#derived.every(({ isLost }) => isLost)
    );
  }

  /** Its result may make another step lose. */
  get isInRace(): boolean {
    return (
      this.#combinators.some(([fulfil]) => fulfil && fulfil.contenders > 1 && !fulfil.isCalled) ||
      this.#derived.some(({ isInRace }) => isInRace)
    );
  }

  awaited(): void {
    this.#awaits++;
    this.#renew();
  }

  /** Returns what must know of each callback's call. */
  combined(fulfil: Callback, reject: Callback) {
    const pair = [useOf(fulfil), useOf(reject)] as const;
    this.#awaits = Math.max(this.#awaits - 1, 0);
    this.#combinators.push([...pair]);
    this.#renew();
    return pair;
  }

  derive(): Interest {
    const derived = new Interest(this);
    this.#derived.push(derived);
    this.#renew();
    return derived;
  }

  #renew(): void {
    if (this.source) this.source.#renew();
    else this.renewed?.();
  }
}

/**
 * A promise that tells its `Interest` what is done with it. To `await` and the combinators it is a plain promise, so that
 * they do not wrap it. The same properties on a plain promise would make V8 slow every promise of the process.
 */
class StepPromise<Value> extends Promise<Value> {
  static {
    Object.defineProperty(StepPromise.prototype, 'constructor', {
      get(this: object) {
        if (#interest in this && !this.#isInThen) this.#interest.awaited();
        return Promise;
      },
    });
  }

  readonly #interest: Interest;
  #isInThen = false;

  /** With `isHandled`, a rejection that nobody has waited for yet is not reported. */
  constructor(outcome: Promise<Value>, interest: Interest, isHandled: boolean) {
    super((resolve, reject) => void outcome.then(resolve, reject));
    this.#interest = interest;
    if (isHandled) void this.#then(undefined, () => {});
  }

  // biome-ignore lint/suspicious/noThenProperty: it is a promise
  override then<Fulfilled = Value, Rejected = never>(
    fulfil?: ((value: Value) => Fulfilled | PromiseLike<Fulfilled>) | null,
    reject?: ((reason: unknown) => Rejected | PromiseLike<Rejected>) | null,
  ): Promise<Fulfilled | Rejected> {
    if (!isBuiltIn(fulfil))
      return new StepPromise(this.#then(fulfil, reject), this.#interest.derive(), false);
    const [ofFulfil, ofReject] = this.#interest.combined(fulfil, reject);
    void this.#then(
      () => Object.assign(ofFulfil, { isCalled: true }),
      () => Object.assign(ofReject, { isCalled: true }),
    );
    return this.#then(fulfil, reject);
  }

  #then<Fulfilled, Rejected>(
    fulfil: ((value: Value) => Fulfilled | PromiseLike<Fulfilled>) | null | undefined,
    reject: ((reason: unknown) => Rejected | PromiseLike<Rejected>) | null | undefined,
  ): Promise<Fulfilled | Rejected> {
    this.#isInThen = true;
    const derived = super.then(fulfil, reject);
    this.#isInThen = false;
    return derived;
  }
}

/** A job may begin several steps and await them later, so a rejection does not count as unhandled meanwhile. */
export const promiseOfStep = <Value>(outcome: Promise<Value>, interest: Interest): Promise<Value> =>
  new StepPromise(outcome, interest, true);
