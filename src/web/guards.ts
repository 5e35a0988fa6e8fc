import { hash, timingSafeEqual } from 'node:crypto';
import { BlockList, isIP } from 'node:net';
import { Refusal } from './refusal.js';

/** How one of Ackline's servers is named in its refusals. */
export interface Site {
  name: string;
  command: string;
  tokenVariable: string;
}

export const howToSetToken = ({ tokenVariable, command }: Site): string =>
  `Set ${tokenVariable} for ${command}, or the option token in code`;

/** Decides on one request: `false` refuses it, `true` allows it, and a name allows it and says who is asking. */
export type Authorize = (request: Request) => boolean | string | Promise<boolean | string>;

const LOOPBACK = new BlockList();
LOOPBACK.addSubnet('127.0.0.0', 8);
LOOPBACK.addAddress('::1', 'ipv6');

export const isLoopback = (host: string): boolean =>
  host === 'localhost' || LOOPBACK.check(host, isIP(host) === 6 ? 'ipv6' : 'ipv4');

/** A URL's host name, without the brackets of an IPv6 address. */
export const hostOf = (url: URL): string => url.hostname.replace(/^\[|\]$/g, '');

/**
 * A foreign site can point its own name at this server, and would then count as the same origin. It cannot do that
 * with an address, so addresses pass wherever the server is meant to be reached from afar.
 */
export function requireKnownHost(site: Site, url: URL, names: readonly string[], anyAddress: boolean): void {
  const host = hostOf(url);
  if (isLoopback(host) || names.includes(host) || (anyAddress && isIP(host))) return;
  const fix = `If the name is yours, add it to the option 'hosts', or to ${site.command} with --allow-host.`;
  throw new Refusal(403, `The ${site.name} does not answer to ${host}. ${fix}`);
}

const PROXY_HEADERS = ['forwarded', 'x-forwarded-for', 'x-forwarded-host', 'x-forwarded-proto', 'x-real-ip', 'via'];

/**
 * For a server with neither a token nor `authorize`, which trusts whoever reaches it on loopback. A reverse proxy
 * connects from there too, and may rewrite `Host`, so only the headers that it adds show that a request is from afar.
 */
export function requireNoProxy(site: Site, header: (name: string) => string | undefined): void {
  const found = PROXY_HEADERS.find((name) => header(name) !== undefined);
  if (!found) return;
  const problem = `The ${site.name} needs a token to be reached through a proxy, and this request has the header ${found}`;
  throw new Refusal(403, `${problem}. ${howToSetToken(site)}.`);
}

/** Browsers send Sec-Fetch-Site only to HTTPS and loopback; elsewhere Origin tells. Scripts send neither. */
export function requireSameOrigin(site: Site, url: URL, header: (name: string) => string | undefined): void {
  const [fetchSite, origin] = [header('sec-fetch-site'), header('origin')];
  const isOwn = fetchSite
    ? fetchSite === 'same-origin' || fetchSite === 'none'
    : origin === undefined || URL.parse(origin)?.host === url.host;
  if (!isOwn) throw new Refusal(403, `The ${site.name} refuses requests from other sites.`);
}

/** A check for one secret, which takes as long whatever it is given. */
export function matcherOf(secret: string): (given: string | undefined) => boolean {
  const digest = hash('sha256', secret, 'buffer');
  return (given = '') => timingSafeEqual(hash('sha256', given, 'buffer'), digest);
}

/** Resolves with the name that `authorize` gave, if any. */
export async function approve(authorize: Authorize, request: Request): Promise<string | undefined> {
  const verdict = await authorize(request);
  if (typeof verdict === 'string' && verdict) return verdict;
  if (verdict === true) return undefined;
  throw new Refusal(403, 'You are not allowed to do this.');
}
