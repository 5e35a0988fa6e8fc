// The server and the bus that a recording is made on, and the ways to leave data in a state that would not last.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { syncBuiltinESMExports } from 'node:module';
import type { AddressInfo } from 'node:net';
import os from 'node:os';
import { connect, DeadLetter, Discard, RetryLater, Unavailable } from '../../../dist/esm/index.js';
import { startProxy, startRedis, until } from '../../support/index.js';

// Nothing of this machine is to be recorded.
Error.stackTraceLimit = 0;
os.hostname = () => 'recorder';
syncBuiltinESMExports();

export const FAR_OFF = new Date('2999-01-01');
export const BY = { by: 'operator' };

const failingWebhook = createServer((_request, response) => response.writeHead(500).end()).unref();
await once(failingWebhook.listen(0, '127.0.0.1'), 'listening');
const webhook = `http://127.0.0.1:${(failingWebhook.address() as AddressInfo).port}`;

const logger = { debug() {}, info() {}, warn() {}, error() {} };

export const redis = await startRedis();
export const open = (url = redis.url, monitor: object | false = false) => connect({ url, monitor, logger });
export const bus = await open(redis.url, { interval: 1000, webhook });

export const keyOf = (topic: string, name: string) => `ackline:{${topic}:0}:${name}`;

export function untilStats(name: string, group: string, holds) {
  let stats: unknown;
  const read = async () => {
    stats = (await bus.admin.stats(name)).groups[group];
    return stats && holds(stats);
  };
  return until(read, () => `${holds} of ${name}/${group}, which has ${JSON.stringify(stats)}`, { timeout: 30_000 });
}

export const untilField = (key: string, field: string) =>
  until(() => redis.client.hexists(key, field), `${field} in ${key}`, { timeout: 30_000 });

/** A handler that does what the start of the message's id says. */
export function obey({ id, signal }) {
  if (id.startsWith('dead')) throw new DeadLetter('The card has expired');
  if (id.startsWith('discarded')) throw new Discard('A test order');
  if (id.startsWith('retrying')) throw new RetryLater('20d');
  if (id.startsWith('down')) throw new Unavailable('The endpoint is down');
  return id.startsWith('held') ? once(signal, 'abort').then(() => signal.throwIfAborted()) : undefined;
}

/** A worker that closes once `holds` is true of its group. */
export async function runWorker(name: string, group: string, options: object, holds, handler = obey) {
  const worker = await bus.subscribe(name, group, handler, options);
  await untilStats(name, group, holds);
  await worker.close({ timeout: 1000 });
}

/** A bus that vanishes, as far as Redis can tell, once `work` has been done with it. */
export async function loseBus(work: (doomed, proxy) => Promise<unknown>) {
  const proxy = await startProxy(redis);
  const doomed = await open(proxy.url);
  await work(doomed, proxy);
  await proxy.stop();
  await doomed.close({ timeout: 0 });
}

/** A worker that vanishes once `holds` is true of its group. */
export const loseWorker = (name: string, group: string, options: object, holds, handler = obey) =>
  loseBus(async (doomed) => {
    await doomed.subscribe(name, group, handler, { lease: '1s', ...options });
    await untilStats(name, group, holds);
  });
