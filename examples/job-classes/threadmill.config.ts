import { defineConfig } from 'threadmill';

export default defineConfig({
  jobs: './jobs',
  connection: 'local',
  connections: {
    local: 'memory',
    // Try sqlite:jobs.db, or the URL of PostgreSQL, Redis or MongoDB.
    shared: process.env.QUEUE_URL ?? 'memory',
  },
});
