import {
  approve,
  matcherOf,
  requireKnownHost,
  requireNoProxy,
  requireSameOrigin,
  type Site,
} from '../../web/guards.js';
import { Refusal } from '../../web/refusal.js';
import type { Incoming } from './exchange.js';
import type { Settings } from './options.js';

export const GATEWAY: Site = { name: 'gateway', command: 'ackline gateway', tokenVariable: 'ACKLINE_GATEWAY_TOKEN' };

/** The same checks as the dashboard's. It returns a promise only if it has to ask `authorize`. */
export function guardOf({
  hosts = [],
  token,
  authorize,
}: Settings): (request: Incoming) => Promise<unknown> | undefined {
  const isBearer = token === undefined ? undefined : matcherOf(`Bearer ${token}`);
  const hasSignIn = Boolean(token || authorize);
  // Nearly every request names the same host as the one before.
  let known: { origin: string; url: URL } | undefined;

  return (request) => {
    const { origin, target, method } = request;
    if (origin !== known?.origin) {
      const url = URL.parse(origin);
      if (!url) throw new Refusal(400, 'The Host header is not valid.');
      requireKnownHost(GATEWAY, url, hosts, hasSignIn);
      known = { origin, url };
    }
    if (!hasSignIn) requireNoProxy(GATEWAY, request.header);
    requireSameOrigin(GATEWAY, known.url, request.header);
    if (isBearer && !isBearer(request.header('authorization'))) {
      throw new Refusal(401, 'This gateway needs its token, as Authorization: Bearer.');
    }
    return (
      authorize && approve(authorize, new Request(known.url.origin + target, { method, headers: request.headers() }))
    );
  };
}
