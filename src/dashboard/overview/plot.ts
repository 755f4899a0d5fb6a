import uPlot from 'uplot';
import type { Point } from '../api/live.js';
import { clock } from '../format.js';

export interface Plan {
  title: string;
  format(value: number): string;
  /** The area under the first is filled. */
  lines: { label: string; colour: string; of(point: Point): number | null }[];
}

const HEIGHT = 164;
const TICKS = [5, 10, 15, 30, 60, 120, 300, 600].map((seconds) => seconds * 1000);
const SHORTEST_SPAN = 30_000;
/** The server samples at least every five seconds. A longer silence is an outage, and no line is drawn across it. */
const GAP = 15_000;

function columnsOf({ lines }: Plan, points: Point[]): uPlot.AlignedData {
  const followsGap = (point: Point, index: number) => point.time - (points[index - 1] ?? point).time > GAP;
  return [
    points.map(({ time }) => time),
    ...lines.map((line) => points.map((point, index) => (followsGap(point, index) ? null : line.of(point)))),
  ];
}

/** Draws in `parent`, at its width. `onPoint` hears the index of the point under the pointer. */
export function createPlot(parent: HTMLElement, plan: Plan, onPoint: (index: number | undefined) => void) {
  const axis = {
    stroke: '#7d8596',
    font: `11px ${getComputedStyle(parent).fontFamily}`,
    ticks: { show: false },
  };
  const size = () => ({ width: parent.clientWidth, height: HEIGHT });
  const options: uPlot.Options = {
    ...size(),
    ms: 1,
    padding: [10, 28, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false } },
    scales: {
      x: { range: (_, min, max) => [Math.min(min, max - SHORTEST_SPAN), max] },
      y: { range: (_, __, max) => [0, Math.max(max * 1.15, 4)] },
    },
    axes: [
      {
        ...axis,
        size: 26,
        space: 70,
        incrs: TICKS,
        grid: { show: false },
        values: (_, times) => times.map(clock),
      },
      {
        ...axis,
        size: 56,
        grid: { stroke: '#7d859626', width: 1 },
        values: (_, values) => values.map((value) => (value ? plan.format(value) : 0)),
      },
    ],
    series: [
      {},
      ...plan.lines.map(({ colour }, index) => ({
        stroke: colour,
        fill: index === 0 ? `${colour}22` : undefined,
        width: 1.75,
        points: { show: false },
      })),
    ],
    hooks: { setCursor: [({ cursor }) => onPoint(cursor.idx ?? undefined)] },
  };
  const plot = new uPlot(options, columnsOf(plan, []), parent);
  const resizes = new ResizeObserver(() => plot.setSize(size()));
  resizes.observe(parent);
  return {
    draw: (points: Point[]) => plot.setData(columnsOf(plan, points)),
    destroy() {
      resizes.disconnect();
      plot.destroy();
    },
  };
}
