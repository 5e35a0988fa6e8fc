import { once } from 'node:events';
import { createServer, request } from 'node:http';
import { text } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';
import { serveDashboard } from '../../src/dashboard/index.js';
import { DeadLetter, type TopicRef } from '../../src/index.js';
import { openBus, uniqueName, untilStats } from '../support/bus.js';

export const TOKEN = 'a-token-for-the-tests';
export const BILLING = 'topic=orders&group=billing';
/** Retries that do not come within a test. */
export const ONE_HOUR = { attempts: 5, base: '1h', cap: '1h' } as const;

/**
 * A bus with a prefix of its own, and so with no topic, and its dashboard on a free port of loopback. A concurrent test
 * passes its context.
 */
export async function openDashboard(redis, options = {}, connectOptions = {}, context = { onTestFinished }) {
  const bus = await openBus({ url: redis.url, prefix: uniqueName('app'), ...connectOptions }, context);
  const { url, close } = await serveDashboard(bus, { port: 0, ...options });
  context.onTestFinished(close);
  return { bus, url, close };
}

/** Serves a request listener on loopback until the test ends, and returns the URL. */
export async function listen(listener) {
  const server = createServer(listener).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => void server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}/`;
}

/** With node:http, since `fetch` does not let a caller set Host. A body makes it a POST. */
export async function ask(url, { body = undefined, headers = {} } = {}) {
  const sent = request(url, { method: body === undefined ? 'GET' : 'POST', headers, agent: false });
  sent.end(typeof body === 'object' ? JSON.stringify(body) : body);
  const [response] = await once(sent, 'response');
  const answer = await text(response);
  const isJson = response.headers['content-type']?.split(';')[0] === 'application/json';
  return { status: response.statusCode, headers: response.headers, body: isJson ? JSON.parse(answer) : answer };
}

/** Makes a dead letter in orders/billing of each message, and leaves the group with no worker. */
export async function bury(bus, messages, topic: TopicRef = 'orders') {
  const fail = ({ data }) => Promise.reject(new DeadLetter(data.error ?? 'Card declined'));
  const worker = await bus.subscribe(topic, 'billing', fail, { concurrency: 500 });
  await bus.publishMany(topic, messages);
  await untilStats(bus, 'orders', 'billing', (stats) => stats.dead === messages.length, 120_000);
  await worker.close();
}

export const orders = (count, dataOf = (_index) => ({})) =>
  Array.from({ length: count }, (_, index) => ({ id: `order-${index}`, data: dataOf(index) }));

export const billingStats = async (bus) => (await bus.admin.stats('orders')).groups.billing;
