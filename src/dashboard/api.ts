import { Hono } from 'hono';
import type { Bus } from '../index.js';
import { KB } from '../util/units.js';
import type { Env } from './access.js';
import { healthReader } from './health.js';
import type { Jobs } from './jobs.js';
import type { DashboardOptions } from './options.js';
import { limitBody } from './requests.js';
import { erasureRoutes } from './routes/erasure.js';
import { exportRoutes } from './routes/exports.js';
import { groupRoutes } from './routes/groups.js';
import { letterRoutes } from './routes/letters.js';
import { lookupRoutes } from './routes/lookups.js';
import { messageRoutes } from './routes/messages.js';
import { publishingRoutes } from './routes/publishing.js';
import { topicRoutes } from './routes/topics.js';
import type { Overview } from './views.js';

/**
 * Every route that changes something is a POST, and that is what read-only mode refuses. A route that scans stops when
 * its browser moves on.
 */
export function createApi(bus: Bus, jobs: Jobs, { token, database }: DashboardOptions): Hono<Env> {
  const health = healthReader(bus);
  const hasSessions = Boolean(token);
  const admin = bus.admin.redacted;
  return (
    new Hono<Env>()
      // These take a message's data and have a larger limit of their own, so they come before the general one.
      .route('/', publishingRoutes(admin))
      .post('*', limitBody(16 * KB))
      .get('/overview', async (context) => {
        // Listed first, so that the figures are never older than a job that is shown as done.
        const listed = structuredClone(jobs.list());
        return context.json({ ...(await health()), hasSessions, jobs: listed } satisfies Overview);
      })
      // It changes nothing. The page learns from it whether this viewer's changes would get past the guards.
      .post('/permission', (context) => context.json({}))
      .post('/jobs/:id/cancel', (context) => {
        jobs.cancel(context.req.param('id'));
        return context.json({});
      })
      .route('/', lookupRoutes(admin))
      .route('/', groupRoutes(admin))
      .route('/', letterRoutes(admin, jobs))
      .route('/', messageRoutes(admin, jobs))
      .route('/', topicRoutes(admin))
      .route('/', erasureRoutes(admin, jobs, database))
      .route('/', exportRoutes(bus.admin))
  );
}
