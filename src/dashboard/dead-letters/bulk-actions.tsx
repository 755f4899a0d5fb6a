import type { DeadSelection } from '../../main/http/api.js';
import { call } from '../api/request.js';
import { plural } from '../format.js';
import { Action } from '../parts/action.js';

interface Props {
  selection: DeadSelection;
  /** The selection in words, for the question. */
  what: string;
  /** Follows "Retry" and "Remove" on the buttons. */
  suffix?: string;
}

const LATE_ONES = 'That includes any that have died since this list was read.';

export function BulkActions({ selection, what, suffix = '' }: Props) {
  const act = (action: 'retry' | 'remove', done: string) => async () => {
    const { count } = await call(`POST /api/dead-letters/${action}`, { body: selection });
    return `${done} ${plural(count, 'dead letter')}.`;
  };
  return (
    <>
      <Action
        label={`Retry${suffix}`}
        question={{
          title: `Retry ${what}?`,
          consequence: `Each is queued again, with all its attempts. ${LATE_ONES}`,
          verb: 'Retry',
        }}
        run={act('retry', 'Retried')}
      />
      <Action
        danger
        label={`Remove${suffix}`}
        question={{
          title: `Remove ${what}?`,
          consequence: `Their data, errors and logs are deleted for good. ${LATE_ONES}`,
          verb: 'Remove',
        }}
        run={act('remove', 'Removed')}
      />
    </>
  );
}
