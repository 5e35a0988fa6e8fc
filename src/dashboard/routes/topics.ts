import { type Context, Hono } from 'hono';
import { HTTPException } from 'hono/http-exception';
import type { Admin } from '../../index.js';
import { actor, type Env } from '../access.js';
import { queryOf } from '../requests.js';
import { toDelayedRow } from '../to-views.js';

/** What belongs to a topic and to none of its groups: delayed messages and schedules. */
export function topicRoutes(admin: Admin): Hono<Env> {
  const changeDelayed = (method: 'cancelDelayed' | 'releaseDelayed') => async (context: Context<Env>) => {
    const { topic } = queryOf(context, ['topic']);
    if (await admin[method](topic, context.req.param('handle') ?? '', { by: actor(context) })) return context.json({});
    throw new HTTPException(409, {
      message: 'This message is no longer delayed: it fell due, or was cancelled or replaced.',
    });
  };
  const changeSchedule =
    (method: `${'run' | 'pause' | 'resume' | 'delete'}Schedule`) => async (context: Context<Env>) => {
      const { topic, schedule } = queryOf(context, ['topic', 'schedule']);
      return context.json((await admin[method](topic, schedule, { by: actor(context) })) ?? {});
    };

  return new Hono<Env>()
    .get('/delayed', async (context) => {
      const { topic, cursor, limit, ...filter } = queryOf(
        context,
        ['topic'],
        ['id', 'key', 'tenant', 'timer', 'cursor', 'limit'],
      );
      const page = await admin.delayed(topic, filter, { cursor, limit, signal: context.req.raw.signal });
      return context.json({ rows: page.messages.map(toDelayedRow), next: page.next });
    })
    .post('/delayed/:handle/cancel', changeDelayed('cancelDelayed'))
    .post('/delayed/:handle/release', changeDelayed('releaseDelayed'))
    .get('/schedules', async (context) => {
      const { topic, schedule, ...options } = queryOf(context, ['topic'], ['schedule', 'cursor', 'limit']);
      if (schedule) return context.json({ rows: [await admin.schedule(topic, schedule)] });
      const page = await admin.schedules(topic, options);
      return context.json({ rows: page.schedules, next: page.next });
    })
    .post('/schedules/run', changeSchedule('runSchedule'))
    .post('/schedules/pause', changeSchedule('pauseSchedule'))
    .post('/schedules/resume', changeSchedule('resumeSchedule'))
    .post('/schedules/delete', changeSchedule('deleteSchedule'));
}
