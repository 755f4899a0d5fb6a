import { InvalidDataError } from '../../../shared/errors.js';
import { readSteps } from '../../steps/step-record.js';
import * as field from '../fields.js';
import { notFound, RequestError } from '../request-error.js';
import { type Context, OK, type Routes } from '../route.js';
import * as schema from '../schemas.js';
import { watchStream } from '../watch-stream.js';

export function stepRoutes(context: Context) {
  const { mill, internals, presenter } = context;
  return {
    'GET /api/jobs/:id/steps': {
      description:
        "Get a job's latest steps, or those after the first `from`, with its checkpoint and its unread events. " +
        'Large values are cut short unless `full` is true.',
      query: { name: field.name, from: field.queryCount, limit: field.paging.limit, full: field.queryFlag },
      response: schema.steps,
      async handle({ params: { id }, query }) {
        const steps = await readSteps(internals.connections, id);
        return steps ? presenter.steps(steps, query) : notFound('job', id);
      },
    },
    'POST /api/jobs/:id/events': {
      description: 'Send a job an event, for its `job.waitFor`. It is kept until the job waits.',
      body: { name: field.required(field.name), value: field.anything },
      response: schema.ok,
      async handle({ params: { id }, body: { name, value } }) {
        await mill.send(id, name, value).catch((error) => {
          throw error instanceof InvalidDataError
            ? new RequestError(error.code, error.message, 'value')
            : error;
        });
        return OK;
      },
    },
    'GET /api/jobs/:id/watch': {
      description:
        'Follow a job until it ends, by the server-sent events `state`, `progress`, `log` and `step`. ' +
        'A client that comes back after the last of them gets 204.',
      type: 'text/event-stream',
      response: schema.string,
      handle: ({ params: { id }, request }) => watchStream(context, id, request),
    },
  } satisfies Partial<Routes>;
}
