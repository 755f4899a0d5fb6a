import { ApiError, LoginError, messageOf } from './request.js';

/**
 * Gives a request an id of the page's own, and the same one again until it has been answered. So a request that is
 * repeated after a cut connection, by the browser or by the user, adds nothing twice.
 */
export class OwnIds {
  readonly #unanswered = new Map<string, string>();

  /** Whether an earlier try of this request may have taken effect. */
  isUnanswered(request: unknown): boolean {
    return this.#unanswered.has(JSON.stringify(request));
  }

  /** `request` tells one request from another. */
  async send<Answer>(request: unknown, send: (id: string) => Promise<Answer>): Promise<Answer> {
    const text = JSON.stringify(request);
    const id = this.#unanswered.get(text) ?? randomId();
    try {
      const answer = await send(id);
      this.#unanswered.delete(text);
      return answer;
    } catch (error) {
      if (!leavesDoubt(error)) throw error;
      this.#unanswered.set(text, id);
      throw new Error(`${messageOf(error)} It may have been added. Try again: it will not be added twice.`);
    }
  }
}

/** Whether a request that failed so may have taken effect. */
export const leavesDoubt = (error: unknown): boolean =>
  error instanceof ApiError ? error.status >= 500 && error.status !== 501 : !(error instanceof LoginError);

/** `crypto.randomUUID` is missing on a page that is served without TLS. */
const randomId = (): string =>
  Array.from(crypto.getRandomValues(new Uint8Array(10)), (byte) => byte.toString(16).padStart(2, '0')).join(
    '',
  );
