import { useEffect } from 'preact/hooks';
import { clip } from '../format.js';
import { useWatched, Watched } from '../watched.js';
import { Icon } from './icon.js';

const SHOWN_FOR = 5000;

const latest = new Watched<{ text: string; failed: boolean } | undefined>(undefined);

export function tell(text: string, { failed = false } = {}): void {
  latest.value = { text, failed };
}

function dismiss(): void {
  latest.value = undefined;
}

/** Says what came of an action. A failure stays until it is dismissed. */
export function Toast() {
  const toast = useWatched(latest);
  useEffect(() => {
    if (!toast || toast.failed) return;
    const timer = setTimeout(dismiss, SHOWN_FOR);
    return () => clearTimeout(timer);
  }, [toast]);
  return (
    <div class="toasts" aria-live="polite">
      {toast && (
        <div class={toast.failed ? 'toast failed' : 'toast'}>
          <p>{clip(toast.text, 400)}</p>
          <button type="button" class="plain" aria-label="Dismiss" onClick={dismiss}>
            <Icon name="close" />
          </button>
        </div>
      )}
    </div>
  );
}
