import { addedOf } from '../../../shared/added.js';
import * as field from '../fields.js';
import { outcomeOf } from '../outcome.js';
import { jobsPage } from '../pages.js';
import { json } from '../reply.js';
import { notFound, RequestError } from '../request-error.js';
import { type Context, OK, type Routes } from '../route.js';
import * as schema from '../schemas.js';
import { runNow, updateJob } from '../update.js';

const [USUAL_WAIT, LONGEST_WAIT] = [30_000, 300_000];

export function jobRoutes(context: Context) {
  const { mill, presenter } = context;
  const recordOf = async (id: string) => (await mill.get(id)) ?? notFound('job', id);

  async function wrongState(id: string, why: string): Promise<never> {
    throw new RequestError(
      'WRONG_STATE',
      `Job ${JSON.stringify(id)} is ${(await recordOf(id)).state}. ${why}`,
    );
  }

  const retry = {
    description: 'Queue a dead letter again, with all its attempts.',
    response: schema.ok,
    handle: async ({ params: { id } }: { params: { id: string } }) =>
      (await mill.deadLetters.retry(id)) > 0
        ? OK
        : wrongState(
            id,
            'Only a dead letter can be retried, and not while another job holds its key. ' +
              'A job whose error went to its caller is not one.',
          ),
  };

  return {
    'GET /api/jobs': {
      description:
        'List jobs, newest first. `search` finds text in ids, names, keys, data, results and errors.',
      query: { ...field.jobFilter, ...field.paging },
      response: schema.page,
      handle: ({ query }) => jobsPage(context, query),
    },
    'POST /api/jobs': {
      description: 'Add a job. With `duplicate`, its `id` or `key` was in use, and nothing was added.',
      body: {
        name: field.required(field.name),
        data: field.anything,
        options: field.object(field.callOptions),
      },
      status: 201,
      response: schema.added,
      handle: async ({ body }) => addedOf(await mill.add(body.name, body.data, body.options)),
    },
    'POST /api/jobs/batch': {
      description:
        'Add a job for each item, all or none. With `duplicate`, its `id` was in use, and nothing was added.',
      body: {
        name: field.required(field.name),
        items: field.required(field.list(field.anything)),
        options: field.object(field.batchOptions),
      },
      status: 201,
      response: schema.objectOf({ ids: schema.arrayOf(schema.string), duplicate: schema.boolean }),
      async handle({ body }) {
        const added = await mill.addMany(body.name, body.items, body.options);
        return { ids: added.map(({ id }) => id), duplicate: added.some(({ duplicate }) => duplicate) };
      },
    },
    'GET /api/jobs/:id': {
      description: 'Get a job with its attempts and logs. Large values are cut short unless `full` is true.',
      query: { full: field.queryFlag },
      response: schema.job,
      handle: async ({ params, query }) => presenter.job(await recordOf(params.id), query.full),
    },
    'GET /api/jobs/:id/result': {
      description:
        'Wait for a job to end. After `timeout` (30 s by default, 5 min at most) the answer is 202.',
      query: { timeout: field.queryDuration },
      response: schema.objectOf({
        id: schema.string,
        state: field.state.schema,
        result: {},
        error: schema.error,
      }),
      async handle({ params: { id }, query: { timeout = USUAL_WAIT }, request: { signal } }) {
        const patience = {
          timeout: Math.min(Number(timeout), LONGEST_WAIT),
          signals: [signal, context.closed],
        };
        const { name, state, result, error } = await outcomeOf(context, id, patience);
        if (state === 'waiting' || state === 'delayed' || state === 'running')
          return json({ id, state }, 202);
        return {
          id,
          state,
          result: presenter.value(result, name, 'result'),
          error: error && presenter.error(error, name, Infinity),
        };
      },
    },
    'GET /api/jobs/:id/explain': {
      description: 'Say why a job is waiting.',
      response: schema.explanation,
      async handle({ params: { id } }) {
        const explanation = await mill.explain(id);
        return explanation.reason === 'unknown' ? notFound('job', id) : explanation;
      },
    },
    'POST /api/jobs/:id/cancel': {
      description: 'Cancel a job, and stop it if it is running.',
      response: schema.ok,
      handle: async ({ params: { id } }) =>
        (await mill.cancel(id)) ? OK : wrongState(id, 'It is too late to cancel it.'),
    },
    'POST /api/jobs/:id/update': {
      description:
        'Change a job that is waiting, delayed or dead, and with `retry` queue a dead letter again. `data` is an ' +
        'edited copy of its data, in which what is unchanged keeps its type. With `replace`, it is taken as it is.',
      body: {
        priority: field.jobOptions.priority,
        at: field.time,
        data: field.anything,
        replace: field.flag,
        retry: field.flag,
      },
      response: schema.ok,
      handle: ({ params: { id }, body }) => updateJob(context, id, body).then(() => OK),
    },
    'POST /api/jobs/:id/run': {
      description: "End a job's delay or backoff. Its order key, limits and pauses still apply.",
      response: schema.ok,
      handle: ({ params: { id } }) => runNow(mill, id).then(() => OK),
    },
    'POST /api/jobs/:id/retry': retry,
    'POST /api/dead-letters/:id/retry': retry,
    'DELETE /api/jobs/:id': {
      description: "Delete a job's record, cancelling it first if need be.",
      response: schema.ok,
      handle: async ({ params: { id } }) => ((await mill.remove(id)) ? OK : notFound('job', id)),
    },
  } satisfies Partial<Routes>;
}
