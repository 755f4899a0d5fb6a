import { useState } from 'preact/hooks';
import { info } from '../api/live.js';
import { messageOf } from '../api/request.js';
import { refresh } from '../api/resource.js';
import { useWatched } from '../watched.js';
import { ask, type Question } from './question.js';
import { tell } from './toast.js';

export const useCanWrite = (): boolean => useWatched(info)?.readOnly === false;

interface Props {
  label: string;
  /** Asked first. */
  question?: Question;
  danger?: boolean;
  /** Resolves to a sentence about what was done. */
  run(): Promise<string>;
}

/** A button that changes something. A read-only dashboard has none. */
export function Action({ label, question, danger, run }: Props) {
  const [isBusy, setBusy] = useState(false);

  async function act() {
    if (isBusy || (question && !(await ask(question)))) return;
    setBusy(true);
    await run().then(tell, (error) => tell(messageOf(error), { failed: true }));
    setBusy(false);
    refresh();
  }

  // It is not `disabled` while busy, which would take the keyboard's focus away.
  return (
    useCanWrite() && (
      <button type="button" class={danger ? 'danger' : ''} aria-disabled={isBusy} onClick={act}>
        {label}
      </button>
    )
  );
}
