import { Heap } from '../../../shared/heap.js';
import type { Place } from '../driver.js';
import type { StoredJob } from '../stored-job.js';
import { SortedList } from './sorted-list.js';

const startsBefore = (a: Place, b: Place): boolean =>
  a.priority === b.priority ? a.position < b.position : a.priority > b.priority;

/** The waiting jobs of one name and group, in the order in which they start. */
export class Line {
  readonly jobs = new SortedList<Place, StoredJob>(startsBefore);
  head: StoredJob | undefined;
  /** Where it stands in the heap of open groups, 0 if it is open and has a tenant, or -1 if it is closed. */
  index = -1;
  /** Those of its head when it was last opened, if it has a tenant. */
  priority = 0;
  position = 0;

  constructor(
    readonly name: string,
    readonly group: string,
    readonly tenant: string,
  ) {}
}

export const leads = (a: Line, b: Line): boolean => startsBefore(a.head as StoredJob, b.head as StoredJob);

const noteIndex = (line: Line, index: number): void => {
  line.index = index;
};

type Turn = Pick<Line, 'priority' | 'tenant' | 'position'>;

function turnsBefore(a: Turn, b: Turn): boolean {
  if (a.priority !== b.priority) return a.priority > b.priority;
  return a.tenant === b.tenant ? a.position < b.position : a.tenant < b.tenant;
}

/** The lines of one name that a claim may take from. */
export class OpenLines {
  readonly ungrouped: Line;
  /** The groups without a tenant. */
  readonly groups = new Heap(leads, noteIndex);
  readonly tenants = new SortedList<Turn, Line>(turnsBefore);

  constructor(readonly name: string) {
    this.ungrouped = new Line(name, '', '');
  }

  /** `-Infinity` if there is no job. */
  get topPriority(): number {
    return Math.max(
      this.ungrouped.head?.priority ?? -Infinity,
      this.groups.top?.head?.priority ?? -Infinity,
      this.tenants.first?.priority ?? -Infinity,
    );
  }

  /** Opens a group, or moves it to where its new head belongs. */
  open(line: Line, { priority, position }: StoredJob): void {
    if (line.tenant) {
      this.close(line);
      line.priority = priority;
      line.position = position;
      line.index = 0;
      this.tenants.insert(line);
    } else if (line.index < 0) this.groups.push(line);
    else this.groups.reorder(line.index);
  }

  close(line: Line): void {
    if (line.index < 0) return;
    if (line.tenant) this.tenants.remove(line);
    else this.groups.removeAt(line.index);
    line.index = -1;
  }
}
