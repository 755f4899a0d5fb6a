import { fileURLToPath } from 'node:url';

/** The path of the file that called `callee`, which is running now. */
export function fileThatCalled(callee: (...args: never[]) => unknown): string | undefined {
  const { prepareStackTrace, stackTraceLimit } = Error;
  const holder: { stack?: string } = {};
  Error.stackTraceLimit = 1;
  Error.prepareStackTrace = (_, [site]) => site?.getFileName() ?? undefined;
  Error.captureStackTrace(holder, callee);
  const file = holder.stack;
  Object.assign(Error, { prepareStackTrace, stackTraceLimit });
  return file?.startsWith('file:') ? fileURLToPath(file) : file;
}
