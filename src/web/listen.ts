import { once } from 'node:events';
import type { Server } from 'node:http';
import { type AddressInfo, isIPv6 } from 'node:net';
import { messageOf, OptionError } from '../util/errors.js';
import { howToSetToken, isLoopback, type Site } from './guards.js';

/** `hosts` has the address to listen on and the allowed names. Such a name means that a proxy passes requests on. */
export function requireTokenIfExposed(site: Site, hosts: readonly string[], token: string | undefined): void {
  const exposedAs = hosts.find((name) => !isLoopback(name));
  if (!exposedAs || token) return;
  const fix = howToSetToken(site);
  throw new OptionError(`The ${site.name} needs a token to be reached at ${exposedAs}, which is not loopback. ${fix}`);
}

/** Resolves with the server's URL. */
export async function listen(site: Site, server: Server, port: number, host: string): Promise<string> {
  await once(server.listen(port, host), 'listening').catch((error: unknown) => {
    throw new OptionError(`The ${site.name} cannot listen (${messageOf(error)}). Choose another port or host`);
  });
  return `http://${isIPv6(host) ? `[${host}]` : host}:${(server.address() as AddressInfo).port}/`;
}
