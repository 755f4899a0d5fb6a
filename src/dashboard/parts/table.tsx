import type { ComponentChildren } from 'preact';
import { useState } from 'preact/hooks';
import { count } from '../format.js';

const AT_A_TIME = 50;

export interface Column<Row> {
  title: string;
  /** `main` names the row, and `text` takes the room that is left. The titles of `pick` and `actions` are unseen. */
  kind?: 'pick' | 'main' | 'text' | 'number' | 'actions';
  /** In place of the title. */
  head?: ComponentChildren;
  cell(row: Row): ComponentChildren;
}

interface Props<Row> {
  rows: readonly Row[];
  columns: readonly Column<Row>[];
  keyOf(row: Row): string;
}

/** On a phone each row becomes a card, whose cells carry their titles. */
export function Table<Row>({ rows, columns, keyOf }: Props<Row>) {
  const [shown, setShown] = useState(AT_A_TIME);
  return (
    <div class="table">
      <table>
        <thead>
          <tr>
            {columns.map(({ title, kind, head }) => (
              <th key={title} scope="col" class={kind}>
                {head ?? <span>{title}</span>}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.slice(0, shown).map((row) => (
            <tr key={keyOf(row)}>
              {columns.map(({ title, kind, cell }) => (
                <td key={title} class={kind} data-title={title}>
                  {cell(row)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
      {rows.length > shown && (
        <footer>
          {count(shown)} of {count(rows.length)}
          <button type="button" onClick={() => setShown(shown * 2)}>
            Show more
          </button>
        </footer>
      )}
    </div>
  );
}
