import type { Context, MiddlewareHandler } from 'hono';
import { bodyLimit } from 'hono/body-limit';
import { HTTPException } from 'hono/http-exception';
import { integer, keyName, oneOf, type Reader, refuse, shape, tenantName, text } from '../util/options.js';
import { formatSize } from '../util/units.js';

export const GROUP = ['topic', 'group'] as const;

/** A person may have typed it or edited a link, so a bad value is refused under the name that the page has for it. */
export const labelled =
  <T>(label: string, reader: Reader<T>): Reader<T> =>
  (value) =>
    reader(value, label);

const yesOrNo: Reader<boolean> = (value, name) => oneOf('yes', 'no')(value, name) === 'yes';

const time: Reader<Date> = (value, name) => {
  const date = new Date(value as string);
  return date.getTime() >= 0 && date.getUTCFullYear() < 5000 ? date : refuse(name, 'a time from 1970 to 4999', value);
};

/** Everything that an address may hold. Each route names the few that it takes. */
export const PARAMS = {
  topic: labelled("The topic's name", keyName),
  group: labelled("The group's name", keyName),
  schedule: labelled("The schedule's name", keyName),
  kind: labelled('The kind of list', oneOf('dead', 'discarded')),
  state: labelled('The state', oneOf('waiting', 'blocked', 'running', 'retrying')),
  id: labelled('The message id', text(256)),
  key: labelled('The key', text(1024)),
  tenant: labelled('The tenant', tenantName),
  timer: labelled('The timer', text(256)),
  holdsKey: labelled('“Holds its key”', yesOrNo),
  cause: labelled('The cause', text(500)),
  error: labelled('“Error contains”', text(500)),
  since: labelled('“Failed from”', time),
  until: labelled('“Failed before”', time),
  handles: labelled('The selection', (value, name) => text(8192)(value, name).split(',')),
  reviewed: labelled('“Review”', yesOrNo),
  cursor: labelled('The page', text(1024)),
  limit: labelled('The length of a page', (value, name) => integer(1, 100)(Number(value), name)),
};

type Name = keyof typeof PARAMS;
type Query = { [One in Name]: ReturnType<(typeof PARAMS)[One]> };

/** A request's query string. An unknown or empty name is refused: to drop it would widen a purge or a pause. */
export function queryOf<Needed extends Name, Allowed extends Name = never>(
  context: Context,
  needed: readonly Needed[],
  allowed: readonly Allowed[] = [],
): Pick<Query, Needed> & Partial<Pick<Query, Allowed>> {
  const readers = Object.fromEntries([...needed, ...allowed].map((name) => [name, PARAMS[name]]));
  const query = shape(readers)(context.req.query(), 'The address');
  if (needed.every((name) => query[name])) return query as Query;
  throw new HTTPException(400, { message: `This link is incomplete: it must name a ${needed.join(' and a ')}.` });
}

/** Answers 413 to a request whose body has more than `maxSize` bytes. */
export function limitBody(maxSize: number): MiddlewareHandler {
  const limit = bodyLimit({
    maxSize,
    onError() {
      throw new HTTPException(413, { message: `A request's body may have at most ${formatSize(maxSize)}.` });
    },
  });
  return (context, next) => {
    // `bodyLimit` copies a chunked request with `new Request(raw)`. That throws for the stand-in that Hono's Node adapter
    // makes, unless the adapter may replace the application's global `Request`. So it is given a real one.
    const { url, method, headers, body, signal } = context.req.raw;
    context.req.raw = new Request(url, { method, headers, body, signal, duplex: 'half' });
    return limit(context, next);
  };
}

export function bodyOf(context: Context): Promise<unknown> {
  return context.req.json().catch(() => {
    throw new HTTPException(400, { message: "The request's body must be JSON." });
  });
}
