import { Hono } from 'hono';
import { HTTPException } from 'hono/http-exception';
import type { Admin, EraseOptions } from '../../index.js';
import { flag, required, shape } from '../../util/options.js';
import { actor, type Env } from '../access.js';
import { type Jobs, jobReaders } from '../jobs.js';
import { bodyOf, PARAMS, queryOf } from '../requests.js';
import type { ErasePlan } from '../views.js';

const readSelector = shape({ key: PARAMS.key, tenant: PARAMS.tenant, id: PARAMS.id });
const readJob = shape({ ...jobReaders, selector: readSelector, confirm: flag });

/** The name that is erased travels in a request's body, since logs and a browser's history keep addresses. */
export function erasureRoutes(admin: Admin, jobs: Jobs, database: EraseOptions['database']): Hono<Env> {
  return new Hono<Env>()
    .post('/erase/preview', async (context) => {
      const { topic } = queryOf(context, ['topic']);
      const selector = readSelector(await bodyOf(context), 'body');
      const preview = await admin.previewErase(topic, selector, { database, signal: context.req.raw.signal });
      const hasOutbox = database === undefined && Boolean((await admin.stats(topic)).outbox);
      const lacksDatabase = hasOutbox || (preview.outboxRows > 0 && !database);
      return context.json({ ...preview, lacksDatabase } satisfies ErasePlan);
    })
    .post('/erase', async (context) => {
      const { topic } = queryOf(context, ['topic']);
      const { id, confirm, ...body } = readJob(await bodyOf(context), 'body');
      const [selector, limit] = [required(body.selector, 'body.selector'), required(body.limit, 'body.limit')];
      if (!confirm) throw new HTTPException(400, { message: 'An erase cannot be undone, and needs confirm: true.' });
      const job = await jobs.start({ id, action: 'erase', topic, limit }, (controls) =>
        admin.erase(topic, selector, { ...controls, confirm, database, by: actor(context) }),
      );
      return context.json(job);
    });
}
