import { createHmac } from 'node:crypto';
import type { Context, Handler, MiddlewareHandler } from 'hono';
import { deleteCookie, getCookie, setCookie } from 'hono/cookie';
import { HTTPException } from 'hono/http-exception';
import { type Authorize, approve, matcherOf } from '../web/guards.js';

/** Hono's context variables: the name that `authorize` gave, if any. */
export type Env = { Variables: { user: string | undefined } };

/** The name under which a request's action is recorded. */
export const actor = (context: Context<Env>): string => context.get('user') ?? 'dashboard';

/** The cookie holds this, so that the browser never stores the token. */
const sessionOf = (token: string): string => createHmac('sha256', token).update('session').digest('base64url');

/** Cookies ignore ports, and one host may serve several dashboards. */
const cookieName = (context: Context): string => `ackline${new URL(context.req.url).port}`;

export function requireToken(token: string): MiddlewareHandler {
  const [isBearer, isSession] = [matcherOf(`Bearer ${token}`), matcherOf(sessionOf(token))];
  return (context, next) => {
    const bearer = context.req.header('authorization');
    if (isBearer(bearer) || isSession(getCookie(context, cookieName(context)))) return next();
    throw new HTTPException(401, { message: 'This dashboard needs its token.' });
  };
}

/** With no path, the browser scopes the cookie to the API as it sees it, whatever a proxy has stripped. */
const cookieOptions = (context: Context) =>
  ({
    path: '',
    httpOnly: true,
    sameSite: 'Strict',
    secure: context.req.header('origin')?.startsWith('https:'),
  }) as const;

/** Stands behind {@link requireToken}, and trades the token for a cookie. */
export function startSession(token: string): Handler {
  return (context) => {
    setCookie(context, cookieName(context), sessionOf(token), cookieOptions(context));
    return context.json({});
  };
}

export const endSession: Handler = (context) => {
  deleteCookie(context, cookieName(context), cookieOptions(context));
  return context.json({});
};

export function requireApproval(authorize: Authorize): MiddlewareHandler<Env> {
  return async (context, next) => {
    const { url, method, raw } = context.req;
    context.set('user', await approve(authorize, new Request(url, { method, headers: raw.headers })));
    await next();
  };
}
