import type { Payload } from '../../shared/codec/payload.js';
import { idFromSerial } from '../../shared/job-id.js';
import { ID_PREFIX, nextSerial } from '../drivers/job-index.js';
import type { NewJob, StoredState } from '../drivers/stored-job.js';

/** A job as admission makes it. In memory this one object is the job for its whole life. */
export class JobRow implements NewJob {
  readonly serial: number;
  readonly addedAt = Date.now();
  state: StoredState = 'waiting';
  group = '';
  key = '';
  parent = '';
  delay = 0;
  children = 0;
  rerun = false;
  position = 0;
  dueAt = 0;
  token = '';
  lost = 0;
  attempts = 0;
  startedAt = 0;
  finishedAt = 0;
  result: Payload = '';
  error = '';
  trail = '';

  constructor(
    readonly name: string,
    readonly queue: string,
    readonly priority: number,
    public data: Payload,
    readonly options: string,
    private readonly ownId: string | undefined,
  ) {
    this.serial = ownId === undefined ? nextSerial() : 0;
  }

  get id(): string {
    return this.ownId ?? idFromSerial(ID_PREFIX, this.serial);
  }
}
