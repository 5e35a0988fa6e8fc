// The folder 0.1.0 holds what that release documented, as it was in its commit, and never changes. Each sample is named
// after its page and its line there.
import { once } from 'node:events';
import { createServer, type RequestListener } from 'node:http';
import type { AddressInfo } from 'node:net';
import { fileURLToPath } from 'node:url';
import { until } from '../support/index.js';

export const released = (path: string) => fileURLToPath(new URL(`0.1.0/${path}`, import.meta.url));

/** The environment of a released program. It leaves out every variable that could name somebody's real server. */
export const withoutAddresses = Object.fromEntries(
  Object.keys(process.env)
    .filter((name) => /^(ACKLINE_(?!REDIS_SERVER|TEST_CACHE)|REDIS_|PG|DATABASE_URL|SLACK_)/.test(name))
    .map((name) => [name, undefined]),
);

/** Serves HTTP on loopback for as long as the process lives, and returns the URL. */
export async function serve(listener: RequestListener) {
  const server = createServer(listener).listen(0, '127.0.0.1').unref();
  await once(server, 'listening');
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

/** Waits until a group's stats have these values. */
export function untilGroup(bus, topic: string, group: string, wanted: Record<string, unknown>) {
  let stats: Record<string, unknown>;
  const hasThem = async () => {
    stats = (await bus.admin.stats(topic)).groups[group];
    return Object.entries(wanted).every(([name, value]) => stats[name] === value);
  };
  return until(hasThem, () => `${JSON.stringify(wanted)} in ${JSON.stringify(stats)}`);
}
