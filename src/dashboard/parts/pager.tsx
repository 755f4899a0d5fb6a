import type { ComponentChildren } from 'preact';

interface Props {
  /** By its label, what each button does, or `false` if there is no such page. */
  turns: Record<string, (() => void) | false>;
  children?: ComponentChildren;
}

/** A button that leads nowhere is not `disabled`, which would take the keyboard's focus away. */
export const Pager = ({ turns, children }: Props) => (
  <div class="pager">
    {children}
    <div class="actions">
      {Object.entries(turns).map(([label, turn]) => (
        <button key={label} type="button" aria-disabled={!turn} onClick={turn || undefined}>
          {label}
        </button>
      ))}
    </div>
  </div>
);
