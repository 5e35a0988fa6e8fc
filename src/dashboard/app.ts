import { Hono } from 'hono';
import type { Bus } from '../index.js';
import { type Env, endSession, requireApproval, requireToken, startSession } from './access.js';
import { createApi } from './api.js';
import { answerError } from './errors.js';
import { knownHosts, noChanges, noProxy, sameOrigin } from './guards.js';
import type { Jobs } from './jobs.js';
import type { DashboardOptions } from './options.js';
import { noStore, PAGE, securityHeaders } from './page.js';

/** The page and the API behind their guards. The page holds no data, so a link from anywhere may open it. */
export function createApp(bus: Bus, options: DashboardOptions, jobs: Jobs): Hono<Env> {
  const { path = '/', hosts = [], token, authorize, readOnly = false } = options;
  const app = new Hono<Env>({ strict: false }).basePath(path);
  app.onError(answerError);
  app.notFound((context) => context.json({ error: `Nothing is here. The dashboard's path is ${path}` }, 404));

  app.use(securityHeaders, noStore, knownHosts(hosts, Boolean(token || authorize)));
  if (!token && !authorize) app.use(noProxy);
  app.get('/', (context) => context.html(PAGE));

  app.use('/api/*', sameOrigin);
  if (authorize) app.use('/api/*', requireApproval(authorize));
  if (token)
    app.use('/api/*', requireToken(token)).post('/api/session', startSession(token)).post('/api/sign-out', endSession);
  if (readOnly) app.post('/api/*', noChanges);
  return app.route('/api', createApi(bus, jobs, options));
}
