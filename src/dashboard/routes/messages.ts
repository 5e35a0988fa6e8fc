import { Hono } from 'hono';
import { HTTPException } from 'hono/http-exception';
import { type Admin, type MessageFilter, NotFoundError } from '../../index.js';
import { oneOf, required, shape } from '../../util/options.js';
import { actor, type Env } from '../access.js';
import { type Jobs, jobReaders } from '../jobs.js';
import { bodyOf, GROUP, queryOf } from '../requests.js';
import { toLiveMessageView, toMessageRow } from '../to-views.js';

const SELECTION = ['state', 'key', 'tenant', 'handles'] as const;

/** `admin` checks the rest of it. A filter that no preview gave could take messages that nobody was shown. */
function previewedFilter(value: unknown): MessageFilter {
  const filter = value as MessageFilter | null;
  if (filter?.handles || filter?.snapshot) return filter;
  throw new HTTPException(400, { message: 'The filter must be one that a preview gave.' });
}

const readJob = shape({ ...jobReaders, action: oneOf('retry-now', 'skip'), filter: previewedFilter });

/** The messages that a group has not settled. */
export function messageRoutes(admin: Admin, jobs: Jobs): Hono<Env> {
  return new Hono<Env>()
    .get('/messages', async (context) => {
      const { topic, group, cursor, limit, ...filter } = queryOf(context, GROUP, [...SELECTION, 'cursor', 'limit']);
      const page = await admin.messages(topic, group, filter, { cursor, limit, signal: context.req.raw.signal });
      return context.json({ rows: page.messages.map(toMessageRow), next: page.next });
    })
    .get('/messages/preview', async (context) => {
      const { topic, group, ...filter } = queryOf(context, GROUP, SELECTION);
      return context.json(await admin.previewMessages(topic, group, filter, { signal: context.req.raw.signal }));
    })
    .get('/messages/:handle', async (context) => {
      const { topic, group } = queryOf(context, GROUP);
      const [message] = (await admin.messages(topic, group, { handles: [context.req.param('handle')] })).messages;
      if (!message)
        throw new NotFoundError('This message has moved on: it was handled, or has become a dead letter or a discard.');
      return context.json(toLiveMessageView(message));
    })
    .post('/messages/jobs', async (context) => {
      const { topic, group } = queryOf(context, GROUP);
      const { id, ...body } = readJob(await bodyOf(context), 'body');
      const [action, limit] = [required(body.action, 'body.action'), required(body.limit, 'body.limit')];
      const filter = required(body.filter, 'body.filter');
      const job = await jobs.start({ id, action, topic, group, limit }, (controls) =>
        admin[action === 'skip' ? 'skip' : 'retryNow'](topic, group, filter, {
          ...controls,
          by: actor(context),
        }),
      );
      return context.json(job);
    });
}
