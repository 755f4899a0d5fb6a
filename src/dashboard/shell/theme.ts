const KEY = 'threadmill theme';
const { dataset } = document.documentElement;

dataset.theme = localStorage.getItem(KEY) ?? '';

/** Switching back to the system's theme follows the system again. */
export function switchTheme(): void {
  const system = matchMedia('(prefers-color-scheme: dark)').matches ? 'dark' : 'light';
  const next = (dataset.theme || system) === 'dark' ? 'light' : 'dark';
  dataset.theme = next === system ? '' : next;
  localStorage.setItem(KEY, dataset.theme);
}
