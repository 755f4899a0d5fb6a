import { go, linkTo } from '../route.js';
import { SECTIONS } from './sections.js';

/** `g` and a letter goes to a section, and `/` to the search box. */
export function listenForShortcuts(): void {
  let previous = '';
  addEventListener('keydown', (event) => {
    const { key, target, ctrlKey, metaKey, altKey } = event;
    const isTaken =
      target instanceof Element && target.closest('input:not([type=checkbox]), textarea, select, dialog');
    if (isTaken || ctrlKey || metaKey || altKey) return;
    const section = previous === 'g' && SECTIONS.find((each) => each.key === key);
    previous = key;
    if (section) go(linkTo(section.view));
    const search = key === '/' && document.querySelector<HTMLElement>('input[type=search]');
    if (!search) return;
    event.preventDefault();
    search.focus();
  });
}
