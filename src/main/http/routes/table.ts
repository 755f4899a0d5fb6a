import { describeRoute, openApiOf } from '../openapi.js';
import type { HandlerSettings } from '../options.js';
import { type AnyRoute, type Context, listRoutes } from '../route.js';
import type { Sampler } from '../sampler.js';
import { arrayOf, objectOf, some, string } from '../schemas.js';
import { bulkRoutes } from './bulk.js';
import { deadLetterRoutes } from './dead-letters.js';
import { historyRoutes } from './history.js';
import { jobRoutes } from './jobs.js';
import { limitRoutes } from './limits.js';
import { presetRoutes } from './presets.js';
import { scheduleRoutes } from './schedules.js';
import { statusRoutes } from './status.js';
import { stepRoutes } from './steps.js';
import { taskRoutes } from './tasks.js';
import { tenantRoutes } from './tenants.js';

/** Every route, and the two that describe them all. */
export function routeTable(
  context: Context,
  sampler: Sampler,
  { readOnly, auth }: HandlerSettings,
): AnyRoute[] {
  const routes: AnyRoute[] = listRoutes({
    ...jobRoutes(context),
    ...stepRoutes(context),
    ...deadLetterRoutes(context),
    ...bulkRoutes(context),
    ...scheduleRoutes(context),
    ...taskRoutes(context),
    ...presetRoutes(context),
    ...statusRoutes(context, sampler, readOnly),
    ...limitRoutes(context),
    ...tenantRoutes(context),
    ...historyRoutes(context),
    'GET /api/routes': {
      description: 'List every endpoint, with its description and schemas.',
      response: objectOf({
        routes: arrayOf(
          objectOf({
            method: string,
            path: string,
            description: string,
            query: some,
            body: some,
            response: some,
          }),
        ),
      }),
      handle: () => ({ routes: routes.map(describeRoute) }),
    },
    'GET /api/openapi.json': {
      description: 'Get the OpenAPI document.',
      response: some,
      handle: () => openApiOf(routes, typeof auth === 'object'),
    },
  });
  return routes;
}
