import type { ComponentChildren } from 'preact';
import { clip } from '../format.js';

interface Control {
  id: string;
  name: string;
  'aria-invalid': boolean;
  'aria-describedby': string;
}

interface Props {
  name: string;
  label: string;
  hint?: string;
  /** Takes the place of the hint. */
  problem?: string;
  children(control: Control): ComponentChildren;
}

export function Field({ name, label, hint, problem, children }: Props) {
  const [id, note] = [`field-${name}`, `note-${name}`];
  return (
    <div class="field">
      <label for={id}>{label}</label>
      {children({ id, name, 'aria-invalid': Boolean(problem), 'aria-describedby': note })}
      <p id={note} class={problem ? 'problem' : 'muted'} aria-live="polite">
        {problem ? clip(problem, 1000) : hint}
      </p>
    </div>
  );
}
