import assert from 'node:assert/strict';
import { fork } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { Agent, request } from 'node:http';
import { httpHandler } from '../../dist/esm/http.js';
import { type Subscription, topic } from '../../dist/esm/index.js';
import { connectTo, unacked } from '../systems/ackline.js';
import { HOST, type Server } from '../systems/system.js';
import { type Figures, fill, itemOf, timeCalls, timeDrain, warmUpAndMeasure } from './load.js';

interface Side {
  isBare: boolean;
}

type ReadCpu = () => NodeJS.CpuUsage | Promise<NodeJS.CpuUsage>;

/** Node's HTTP code needs more calls to be optimised than the usual warm-up makes on a slow machine. */
const WARM_UP = 10_000;
const token = randomBytes(16).toString('hex');

/** The gateway if it is given a Redis, and otherwise a bare server. It ends with this process. */
async function startServer(redis?: Server): Promise<{ url: string; readCpu: ReadCpu }> {
  const child = fork(new URL('http-server.ts', import.meta.url), [JSON.stringify({ redis, token })]);
  const [url] = await once(child, 'message');
  return {
    url: `${url}topics/bench/messages`,
    async readCpu() {
      child.send('cpu');
      return (await once(child, 'message'))[0];
    },
  };
}

/** Posts one message's JSON over a kept connection, and parses the answer. */
function bareClient(url: string, more = {}): () => Promise<unknown> {
  const { port, pathname: path } = new URL(url);
  const headers = { 'content-type': 'application/json', ...more };
  const options = { host: HOST, port, path, method: 'POST', headers, agent: new Agent({ keepAlive: true }) };
  const { data } = itemOf(0);
  return () =>
    new Promise((resolve, reject) => {
      const sending = request(options, (response) => {
        assert.equal(response.statusCode, 200);
        const chunks: Buffer[] = [];
        response.on('data', (chunk) => chunks.push(chunk));
        response.on('end', () => resolve(JSON.parse(Buffer.concat(chunks).toString())));
      });
      sending.on('error', reject).end(JSON.stringify(data));
    });
}

/** A rate, and the CPU time for each message of the process that is compared. */
async function withCost(
  readCpu: ReadCpu,
  measure: (name: string, count: number) => Promise<number>,
  prepare?: (name: string, count: number) => Promise<unknown>,
): Promise<Figures> {
  await prepare?.('first', WARM_UP);
  await measure('first', WARM_UP);
  let node = 0;
  const figures = await warmUpAndMeasure(async (name, count) => {
    await prepare?.(name, count);
    const before = await readCpu();
    const rate = await measure(name, count);
    const after = await readCpu();
    node = (after.user + after.system - before.user - before.system) / count;
    return rate;
  });
  return { ...figures, node };
}

/** Both sides post to the same bare server. */
export async function forward(server: Server, { isBare }: Side = { isBare: false }): Promise<Figures> {
  const { url } = await startServer();
  if (isBare) {
    const post = bareClient(url);
    return withCost(process.cpuUsage, (_, count) => timeCalls(count, post));
  }

  await using bus = await connectTo(server);
  const handler = httpHandler(url, { secret: `whsec_${randomBytes(32).toString('base64')}` });
  const drain = async (name: string, count: number): Promise<number> => {
    let subscription: Subscription | undefined;
    const consume = async (handled: () => void): Promise<void> => {
      subscription = await bus.subscribe(name, 'bench', (message) => handler(message).then(handled), {
        concurrency: 100,
      });
    };
    // A forwarder never publishes. Filling the next topic beside a worker would start the tracking of async context.
    return timeDrain(count, consume, () => unacked(bus, name)).finally(() => subscription?.close());
  };
  return await withCost(process.cpuUsage, drain, (name, count) =>
    fill((items) => bus.publishMany(topic(name, { groups: ['bench'] }), items), count),
  );
}

/** Both sides are loaded by the same bare client. */
export async function gateway(server: Server, { isBare }: Side = { isBare: false }): Promise<Figures> {
  const { url, readCpu } = await startServer(isBare ? undefined : server);
  const post = bareClient(url, { authorization: `Bearer ${token}` });
  return withCost(readCpu, (_, count) => timeCalls(count, post));
}
