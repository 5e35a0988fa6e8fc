import { Hono } from 'hono';
import { HTTPException } from 'hono/http-exception';
import { type Admin, NotFoundError } from '../../index.js';
import { flag, oneOf, required, shape, text } from '../../util/options.js';
import { actor, type Env } from '../access.js';
import { type Jobs, jobReaders } from '../jobs.js';
import { bodyOf, GROUP, queryOf } from '../requests.js';
import { toLetterRow, toLetterView } from '../to-views.js';

export const GONE = 'This dead letter or discard is gone: it was redriven or purged, or has expired.';

const CAUSES_SHOWN = 50;
export const SELECTION = [
  'kind',
  'id',
  'key',
  'tenant',
  'holdsKey',
  'cause',
  'error',
  'since',
  'until',
  'handles',
  'reviewed',
] as const;

const readJob = shape({
  ...jobReaders,
  action: oneOf('redrive', 'review', 'purge'),
  snapshot: text(8192),
  rate: jobReaders.limit,
  steps: oneOf('keep', 'drop'),
  note: text(500),
  confirm: flag,
});

/** A group's dead letters and discards. */
export function letterRoutes(admin: Admin, jobs: Jobs): Hono<Env> {
  return new Hono<Env>()
    .get('/causes', async (context) => {
      const { topic, group, kind, ...filter } = queryOf(context, GROUP, SELECTION);
      const causes = await admin.causes(topic, group, filter, { kind, signal: context.req.raw.signal });
      const count = causes.reduce((sum, cause) => sum + cause.count, 0);
      return context.json({ count, causes: causes.slice(0, CAUSES_SHOWN) });
    })
    .get('/preview', async (context) => {
      const { topic, group, kind, ...filter } = queryOf(context, GROUP, SELECTION);
      const preview = await admin.preview(topic, group, filter, { kind, signal: context.req.raw.signal });
      const causes = preview.causes.slice(0, CAUSES_SHOWN);
      return context.json({ count: preview.count, causes, snapshot: preview.filter.snapshot });
    })
    .get('/letters', async (context) => {
      const { topic, group, kind, cursor, ...filter } = queryOf(context, GROUP, [...SELECTION, 'cursor']);
      const page = await admin.letters(topic, group, filter, { kind, cursor, signal: context.req.raw.signal });
      return context.json({ letters: page.letters.map(toLetterRow), next: page.next });
    })
    .get('/letters/:handle', async (context) => {
      const { topic, group } = queryOf(context, GROUP);
      const letter = await admin.letter(topic, group, context.req.param('handle'));
      if (!letter) throw new NotFoundError(GONE);
      return context.json(toLetterView(letter));
    })
    .post('/jobs', async (context) => {
      const { topic, group, kind, ...conditions } = queryOf(context, GROUP, SELECTION);
      const { id, rate, steps, note, confirm, ...body } = readJob(await bodyOf(context), 'body');
      const [action, limit] = [required(body.action, 'body.action'), required(body.limit, 'body.limit')];
      // The browser brings the snapshot back, so this need not be the process that made the preview.
      const filter = { ...conditions, snapshot: required(body.snapshot, 'body.snapshot') };
      if (action === 'purge' && !confirm)
        throw new HTTPException(400, { message: 'A purge cannot be undone, and needs confirm: true.' });

      const job = await jobs.start({ id, action, topic, group, limit }, (controls) => {
        const options = { ...controls, kind, limit, by: actor(context) };
        if (action === 'redrive') return admin.redrive(topic, group, filter, { ...options, rate, steps });
        if (action === 'review') return admin.review(topic, group, filter, { ...options, note });
        return admin.purge(topic, group, filter, { ...options, confirm: true });
      });
      return context.json(job);
    });
}
