import type { TargetedSubmitEvent } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import type { WireJob } from '../../main/http/wire.js';
import { dataOf, FieldError, type Problem } from '../add/entries.js';
import { about, Input } from '../add/inputs.js';
import { leavesDoubt } from '../api/own-id.js';
import { ApiError, call, messageOf } from '../api/request.js';
import { refresh } from '../api/resource.js';
import { clip } from '../format.js';
import { Field } from '../parts/field.js';
import { Warning } from '../parts/layout.js';
import { useOnce } from '../parts/once.js';
import { tell } from '../parts/toast.js';

/** An event has no id, so one that is sent again counts twice. */
function problemOf(error: unknown): Problem {
  if (error instanceof FieldError) return { field: 'value', message: error.message };
  const doubt = leavesDoubt(error)
    ? ' It may have been sent: look at the steps before you send it again.'
    : '';
  return {
    field: error instanceof ApiError ? error.detail.field : undefined,
    message: messageOf(error) + doubt,
  };
}

interface Props {
  job: WireJob;
  /** What the form begins with. */
  name: string;
  onClose(): void;
}

export function SendEvent({ job: { id }, name, onClose }: Props) {
  const [problem, setProblem] = useState<Problem | undefined>(undefined);
  const [isBusy, once] = useOnce();
  const form = useRef<HTMLFormElement>(null);

  useLayoutEffect(() => {
    const opener = document.activeElement;
    form.current?.querySelector<HTMLElement>(name ? 'textarea' : 'input')?.focus();
    return () => opener instanceof HTMLElement && opener.focus({ preventScroll: true });
  }, []);

  async function send(entries: FormData): Promise<void> {
    const value = dataOf(String(entries.get('value')).trim() || undefined);
    const body = { name: String(entries.get('name')), value };
    await call('POST /api/jobs/:id/events', { id, body });
    tell(`The event "${clip(body.name, 80)}" was sent.`);
    onClose();
    refresh();
  }

  function onSubmit(event: TargetedSubmitEvent<HTMLFormElement>) {
    event.preventDefault();
    const entries = new FormData(event.currentTarget);
    void once(() => send(entries).catch((error) => setProblem(problemOf(error))));
  }

  return (
    <form class="card form edit" aria-label="Send an event" ref={form} onSubmit={onSubmit}>
      <div class="fields">
        <Input name="name" label="Event" required defaultValue={name} problem={problem} />
      </div>
      <Field name="value" label="Value" hint="JSON, or nothing" problem={about('value', problem)}>
        {(field) => <textarea {...field} rows={3} spellcheck={false} />}
      </Field>
      {problem && problem.field !== 'name' && problem.field !== 'value' && (
        <Warning>
          <p>{clip(problem.message, 1000)}</p>
        </Warning>
      )}
      <div class="actions">
        <button type="submit" class="primary" aria-disabled={isBusy}>
          Send
        </button>
        <button type="button" onClick={onClose}>
          Discard
        </button>
      </div>
    </form>
  );
}
