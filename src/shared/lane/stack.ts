/** In a lane's thread this global holds a function, which the inspector calls in the middle of other code. */
export const WHOSE_CODE = Symbol.for('threadmill.whoseCode');

/** A running job's, or the handler index of a finished job that left it behind, or no job's. */
export type WhoseCode = 'running' | number | undefined;

/** What a lane is executing. It has no frames if the lane is idle or cannot be read. */
export interface Stack {
  readonly frames: string[];
  readonly whose?: WhoseCode;
}

export const UNREAD: Stack = { frames: [] };

/** How long a lane has to say where it is. One in a native call does not answer at all. */
export const STACK_PATIENCE = 150;

/** What the host asks of the inspector's thread. */
export interface StackRequest {
  readonly id: number;
  readonly threadId: number;
}

export interface StackAnswer {
  readonly id: number;
  readonly stack: Stack;
}

/** The parameters of the inspector's `Runtime.evaluate` that read a lane's stack without its help. */
export const READ_STACK = {
  expression: `(() => {
    const limit = Error.stackTraceLimit;
    Error.stackTraceLimit = 30;
    const { stack } = new Error();
    Error.stackTraceLimit = limit;
    return { stack, whose: globalThis[Symbol.for('${WHOSE_CODE.description}')]() };
  })()`,
  returnByValue: true,
};

/** Takes the answer to `READ_STACK`. */
export function toStack(answer?: { result?: { value?: { stack: string; whose: WhoseCode } } }): Stack {
  const { stack = '', whose } = answer?.result?.value ?? {};
  const frames = String(stack)
    .split('\n')
    .filter((line) => /^\s+at /.test(line) && !/^\s+at <anonymous>:/.test(line));
  return { frames, whose };
}
