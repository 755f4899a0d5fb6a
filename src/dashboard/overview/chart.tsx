import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import type { Point } from '../api/live.js';
import { clock, NOTHING } from '../format.js';
import { Card } from '../parts/layout.js';
import { createPlot, type Plan } from './plot.js';

function Legend({ plan, point }: { plan: Plan; point: Point | undefined }) {
  return (
    <div class="legend">
      {plan.lines.map(({ label, colour, of }) => {
        const value = point ? of(point) : null;
        return (
          <span key={label} class="dotted" style={{ '--tone': colour }}>
            {label} <b>{value === null ? NOTHING : plan.format(value)}</b>
          </span>
        );
      })}
    </div>
  );
}

/** Its legend gives the values under the pointer, or else the latest. */
export function Chart({ plan, points }: { plan: Plan; points: Point[] }) {
  const parent = useRef<HTMLDivElement>(null);
  const plot = useRef<ReturnType<typeof createPlot>>(null);
  const [index, setIndex] = useState<number | undefined>(undefined);
  const pointed = index === undefined ? undefined : points[index];

  useLayoutEffect(() => {
    plot.current = parent.current && createPlot(parent.current, plan, setIndex);
    return plot.current?.destroy;
  }, [plan]);
  useLayoutEffect(() => plot.current?.draw(points), [points]);

  return (
    <Card
      title={pointed ? clock(pointed.time) : plan.title}
      aside={<Legend plan={plan} point={pointed ?? points.at(-1)} />}
    >
      <div class="plot" ref={parent} role="img" aria-label={`${plan.title} over time`} />
    </Card>
  );
}
