import { Hono } from 'hono';
import { HTTPException } from 'hono/http-exception';
import type { Admin } from '../../index.js';
import { toMessageView, toPlaceView } from '../to-views.js';
import type { Found } from '../views.js';

const ACTIONS_SHOWN = 1000;

/** The routes that span every topic: finding a message, and the record of actions. */
export function lookupRoutes(admin: Admin): Hono {
  return new Hono()
    .get('/find', async (context) => {
      const { id, topic: only } = context.req.query();
      if (!id) throw new HTTPException(400, { message: 'Type the id of a message to find it.' });
      const found: Found[] = [];
      for (const topic of only ? [only] : await admin.topics()) {
        const result = await admin.find(topic, id, { signal: context.req.raw.signal });
        if (result)
          found.push({ topic, message: toMessageView(result.message), places: result.places.map(toPlaceView) });
      }
      return context.json(found);
    })
    .get('/actions', async (context) => {
      const { topic, group } = context.req.query();
      return context.json(await admin.actions({ topic, group, limit: ACTIONS_SHOWN }));
    });
}
