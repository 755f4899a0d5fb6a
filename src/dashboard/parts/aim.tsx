import type { ComponentChildren } from 'preact';
import { useLayoutEffect } from 'preact/hooks';

/** Tells whether the mouse or the keyboard is on its children, which should then not move. */
export function Aim({
  onChange,
  children,
}: {
  onChange(isAimedAt: boolean): void;
  children: ComponentChildren;
}) {
  useLayoutEffect(() => () => onChange(false), [onChange]);
  return (
    <div
      onPointerMove={({ pointerType }) => onChange(pointerType === 'mouse')}
      onPointerLeave={() => onChange(false)}
      onFocusIn={({ currentTarget }) => currentTarget.matches(':has(:focus-visible)') && onChange(true)}
      onFocusOut={() => onChange(false)}
    >
      {children}
    </div>
  );
}
