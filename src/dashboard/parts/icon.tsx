const PATHS = {
  logo: 'M5 7h11M8 12h11M5 17h8',
  overview: 'M3 13h4l3-8 4 14 3-6h4',
  jobs: 'M9 6h12M9 12h12M9 18h12M4 6h.01M4 12h.01M4 18h.01',
  bars: 'M5 20v-7M12 20V4M19 20V9',
  dead: 'M3 6h18v13H3zM3 7l9 7 9-7',
  clock: 'M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18zM12 7v5l3 2',
  add: 'M12 5v14M5 12h14',
  warning: 'M12 4 2.5 20h19zM12 10v4M12 17h.01',
  theme: 'M20 14.5A8.5 8.5 0 0 1 9.5 4 8.5 8.5 0 1 0 20 14.5z',
  leave: 'M10 4H5v16h5M15 8l4 4-4 4M19 12H9',
  unfold: 'm9 6 6 6-6 6',
  close: 'M6 6l12 12M18 6 6 18',
};

export type IconName = keyof typeof PATHS;

export const Icon = ({ name }: { name: IconName }) => (
  <svg class={`icon icon-${name}`} viewBox="0 0 24 24" aria-hidden="true">
    <path d={PATHS[name]} />
  </svg>
);
