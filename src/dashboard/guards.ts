import type { MiddlewareHandler } from 'hono';
import { HTTPException } from 'hono/http-exception';
import { requireKnownHost, requireNoProxy, requireSameOrigin, type Site } from '../web/guards.js';

export const DASHBOARD: Site = {
  name: 'dashboard',
  command: 'ackline serve',
  tokenVariable: 'ACKLINE_DASHBOARD_TOKEN',
};

export function knownHosts(names: readonly string[], anyAddress: boolean): MiddlewareHandler {
  return ({ req }, next) => {
    requireKnownHost(DASHBOARD, new URL(req.url), names, anyAddress);
    return next();
  };
}

export const noProxy: MiddlewareHandler = ({ req }, next) => {
  requireNoProxy(DASHBOARD, (name) => req.header(name));
  return next();
};

export const sameOrigin: MiddlewareHandler = ({ req }, next) => {
  requireSameOrigin(DASHBOARD, new URL(req.url), (name) => req.header(name));
  return next();
};

export const noChanges: MiddlewareHandler = () => {
  throw new HTTPException(403, { message: 'This dashboard is read-only.' });
};
