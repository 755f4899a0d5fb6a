import type { Payload } from '../../shared/codec/payload.js';
import { idFromSerial } from '../../shared/job-id.js';
import { ID_PREFIX, nextSerial } from '../drivers/job-index.js';
import type { NewJob, StoredState } from '../drivers/stored-job.js';

/** A job as admission makes it. In memory this one object is the job for its whole life. */
export class JobRow implements NewJob {
  state: StoredState = 'waiting';
  group = '';
  key = '';
  parent = '';
  children = 0;
  rerun = false;
  token = '';
  lost = 0;
  attempts = 0;
  result: Payload = '';
  error = '';
  trail = '';
  // These may come to hold more than small integers. If they began as 0, V8 would then box each of them
  // in every job, and rebuild all the jobs that exist.
  readonly serial: number;
  readonly addedAt: number;
  position: number;
  dueAt: number;
  startedAt: number;
  finishedAt: number;

  constructor(
    readonly name: string,
    readonly queue: string,
    readonly priority: number,
    readonly delay: number,
    public data: Payload,
    readonly options: string,
    private readonly ownId: string | undefined,
  ) {
    this.serial = ownId === undefined ? nextSerial() : 0;
    this.addedAt = Date.now();
    this.position = this.dueAt = this.startedAt = this.finishedAt = 0;
    if (delay > 0) this.state = 'delayed';
  }

  get id(): string {
    return this.ownId ?? idFromSerial(ID_PREFIX, this.serial);
  }
}
