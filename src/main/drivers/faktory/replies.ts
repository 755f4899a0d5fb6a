/** What Faktory answers: text, nothing, or a refusal. */
export type Reply =
  { readonly ok: true; readonly text: string | null } | { readonly ok: false; readonly text: string };

const MAX_LINE = 64 * 1024;
const MAX_BULK = 64 * 2 ** 20;

const [CR, LF] = [13, 10];

/** Reads the part of RESP that Faktory speaks. It holds no more than one reply of a bounded size. */
export class ReplyReader {
  #chunks: Buffer[] = [];
  #size = 0;
  /** The length of the bulk string that is being read. */
  #bulk: number | undefined;

  /** Returns the replies that this chunk completes. Throws at bytes that are not the protocol. */
  read(chunk: Buffer): Reply[] {
    const replies: Reply[] = [];
    for (let rest = chunk; rest.length > 0; ) {
      const end = this.#bulk === undefined ? rest.indexOf(LF) + 1 || Infinity : this.#bulk + 2 - this.#size;
      const piece = rest.subarray(0, end);
      this.#chunks.push(piece);
      this.#size += piece.length;
      if (this.#bulk === undefined && this.#size > MAX_LINE)
        throw new Error(`a line is over ${MAX_LINE} bytes`);
      if (end > rest.length) break;
      rest = rest.subarray(end);
      const reply = this.#finish();
      if (reply) replies.push(reply);
    }
    return replies;
  }

  #finish(): Reply | undefined {
    const bytes = Buffer.concat(this.#chunks, this.#size);
    this.#chunks = [];
    this.#size = 0;
    if (bytes.at(-2) !== CR || bytes.at(-1) !== LF) throw new Error('a reply does not end in CRLF');
    const text = bytes.toString('utf8', 0, bytes.length - 2);
    if (this.#bulk !== undefined) {
      this.#bulk = undefined;
      return { ok: true, text };
    }
    if (text.startsWith('+')) return { ok: true, text: text.slice(1) };
    if (text.startsWith('-')) return { ok: false, text: text.slice(1) };
    if (text === '$-1') return { ok: true, text: null };
    if (!/^\$\d+$/.test(text)) throw new Error(`a reply begins with ${JSON.stringify(text.slice(0, 20))}`);
    if (Number(text.slice(1)) > MAX_BULK) throw new Error(`a reply is over ${MAX_BULK} bytes`);
    this.#bulk = Number(text.slice(1));
    return undefined;
  }
}
