import { type Context, Hono } from 'hono';
import type { Admin, TenantSettings } from '../../index.js';
import { actor, type Env } from '../access.js';
import { bodyOf, GROUP, queryOf } from '../requests.js';
import { toBlockerRow } from '../to-views.js';

/** A group as a whole, its keys and its tenants. */
export function groupRoutes(admin: Admin): Hono<Env> {
  const setFlow = (action: 'pause' | 'resume') => async (context: Context<Env>) => {
    const { topic, group, ...only } = queryOf(context, GROUP, ['key', 'tenant']);
    await admin[action](topic, group, { ...only, by: actor(context) });
    return context.json({});
  };

  return new Hono<Env>()
    .get('/history', async (context) => {
      const { topic, group } = queryOf(context, GROUP);
      return context.json(await admin.history(topic, group));
    })
    .get('/blockers', async (context) => {
      const { topic, group, limit } = queryOf(context, GROUP, ['limit']);
      return context.json((await admin.blockers(topic, group, { limit })).map(toBlockerRow));
    })
    .post('/pause', setFlow('pause'))
    .post('/resume', setFlow('resume'))
    .get('/tenant', async (context) => {
      const { topic, group, tenant } = queryOf(context, [...GROUP, 'tenant']);
      return context.json(await admin.tenant(topic, group, tenant));
    })
    .post('/tenant', async (context) => {
      const { topic, group, tenant } = queryOf(context, [...GROUP, 'tenant']);
      await admin.setTenant(topic, group, tenant, (await bodyOf(context)) as TenantSettings, { by: actor(context) });
      return context.json({});
    });
}
