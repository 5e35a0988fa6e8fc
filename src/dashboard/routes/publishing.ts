import { Hono } from 'hono';
import { HTTPException } from 'hono/http-exception';
import { PRIORITIES } from '../../core/priority.js';
import type { Admin } from '../../index.js';
import { oneOf, required, shape } from '../../util/options.js';
import { duration, MB } from '../../util/units.js';
import { actor, type Env } from '../access.js';
import { bodyOf, GROUP, labelled, limitBody, PARAMS, queryOf } from '../requests.js';
import { typedJson } from '../typed-json.js';
import { GONE } from './letters.js';

/** A full topic must be able to say so before the browser stops waiting. */
const TIMEOUT = '5s';

const readMessage = shape({
  data: typedJson,
  id: PARAMS.id,
  key: PARAMS.key,
  tenant: PARAMS.tenant,
  priority: labelled('The priority', oneOf(...PRIORITIES)),
  delay: labelled('The delay', duration()),
});
const readCorrection = shape({ data: typedJson });

/** The routes that take data which a person has typed. */
export function publishingRoutes(admin: Admin): Hono<Env> {
  return new Hono<Env>()
    .post('/publish', limitBody(MB), async (context) => {
      const { topic } = queryOf(context, ['topic']);
      const { data, ...given } = readMessage(await bodyOf(context), 'body');
      const options = { ...given, timeout: TIMEOUT, by: actor(context) };
      return context.json(await admin.publish(topic, required(data, 'body.data'), options));
    })
    .post('/letters/:handle/correct', limitBody(MB), async (context) => {
      const { topic, group } = queryOf(context, GROUP);
      const data = required(readCorrection(await bodyOf(context), 'body').data, 'body.data');
      const options = { by: actor(context) };
      if (await admin.redriveCorrected(topic, group, context.req.param('handle'), { data }, options))
        return context.json({});
      throw new HTTPException(409, { message: GONE });
    });
}
