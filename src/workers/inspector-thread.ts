// Reads the stacks of other threads for the host.
//
// The main thread must not call `NodeWorker.enable` itself. Node would run the session's JavaScript in the middle of a
// loop over its list of threads. If a thread ends just then, its entry is freed under the loop and the process dies of
// SIGSEGV. For a session of another thread, the list cannot change while the loop runs.

import { Session } from 'node:inspector';
import { parentPort, workerData } from 'node:worker_threads';
import { clearTimeout, nextTurn, setTimeout } from '../shared/clock.js';
import { Bell } from '../shared/lane/bell.js';
import {
  READ_STACK,
  STACK_PATIENCE,
  type Stack,
  type StackAnswer,
  type StackRequest,
  toStack,
  UNREAD,
} from '../shared/lane/stack.js';

const answered = new Bell(workerData, 0);

/** Node's id for the session's link to a thread, unless that has ended. */
function attach(session: Session, threadId: number): Promise<string | undefined> {
  return new Promise((resolve) => {
    session.on('NodeWorker.attachedToWorker', ({ params: { sessionId, workerInfo } }) => {
      // Its `workerId` counts attachments. Only the title has the thread's own id.
      if (workerInfo.title.startsWith(`[worker ${threadId}]`)) resolve(sessionId);
    });
    session.post('NodeWorker.enable', { waitForDebuggerOnStart: false }, () => resolve(undefined));
  });
}

function evaluate(session: Session, sessionId: string): Promise<Stack> {
  let timer: NodeJS.Timeout;
  return new Promise<Stack>((resolve) => {
    timer = setTimeout(resolve, STACK_PATIENCE, UNREAD);
    session.on('NodeWorker.receivedMessageFromWorker', ({ params }) => {
      resolve(toStack(JSON.parse(params.message).result));
    });
    const message = JSON.stringify({ id: 1, method: 'Runtime.evaluate', params: READ_STACK });
    session.post('NodeWorker.sendMessageToWorker', { sessionId, message });
  }).finally(() => clearTimeout(timer));
}

parentPort?.on('message', async ({ id, threadId }: StackRequest) => {
  const session = new Session();
  session.connectToMainThread();
  const sessionId = await attach(session, threadId);
  const stack = sessionId === undefined ? UNREAD : await evaluate(session, sessionId);
  // The answer arrives inside the inspector's own callback, where it is not safe to disconnect.
  await nextTurn();
  session.disconnect();
  answered.ring();
  parentPort?.postMessage({ id, stack } satisfies StackAnswer);
});
