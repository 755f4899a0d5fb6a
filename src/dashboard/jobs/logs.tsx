import type { WireJob } from '../../main/http/wire.js';
import { clip, clock, date, oneLine } from '../format.js';
import { Card } from '../parts/layout.js';

const IN_LINE = 1000;

export const Logs = ({ lines, mayGrow }: { lines: WireJob['logs']; mayGrow: boolean }) => (
  <Card title="Logs">
    {lines.length === 0 ? (
      <p class="none">{mayGrow ? 'It has logged nothing yet.' : 'It logged nothing.'}</p>
    ) : (
      <ol class="logs">
        {lines.map(({ level, time, values }, index) => (
          <li key={index} data-level={level}>
            <time title={date(time)}>{clock(time)}</time>
            <b>{level}</b>
            <span>{clip(values.map(oneLine).join(' '), IN_LINE)}</span>
          </li>
        ))}
      </ol>
    )}
  </Card>
);
