import * as bullmq from 'bullmq';
import { openBullmq } from '../bullmq.mjs';

bullmq.setDefaultBackendFactory(bullmq.createPostgresBackend);

export const open = (connectionString, contender) =>
  openBullmq(bullmq, { connectionString, migrate: true }, contender);
