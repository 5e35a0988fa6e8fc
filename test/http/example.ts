import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { onTestFinished } from 'vitest';
import { CLI } from '../cli/support.js';
import { openBus } from '../support/bus.js';
import { startChild } from '../support/index.js';
import { freePort } from '../support/ports.js';
import { newSecret, TOKEN } from './support.js';

export const inRepository = (path: string) => fileURLToPath(new URL(`../../${path}`, import.meta.url));
export const env = { ACKLINE_FORWARD_SECRET: newSecret(), ACKLINE_GATEWAY_TOKEN: TOKEN };

/** The example's three processes. Each can be killed, and then comes back at the same address. */
export async function startExample(redis, forwardFlags: string[] = []) {
  const charges = [];
  const ports = { service: await freePort(), gateway: await freePort() };
  const ackline = async (...args: string[]) => {
    const child = startChild(CLI, { args: [...args, '--json'], env: { ...env, REDIS_URL: redis.url } });
    onTestFinished(() => child.stop());
    return { kill: () => child.kill(), ...(await child.message()) };
  };
  const starters = {
    async service() {
      const child = spawn('python3', [inRepository('examples/other-language/service.py')], {
        env: { ...process.env, ...env, PORT: String(ports.service) },
        stdio: ['ignore', 'pipe', 'ignore'],
      });
      const closed = once(child, 'close');
      const kill = async () => {
        child.kill('SIGKILL');
        await closed;
      };
      onTestFinished(kill);
      // One listener takes every line, because the first charges can arrive in one chunk with the port.
      await new Promise((listening) => {
        createInterface({ input: child.stdout }).on('line', (line) => {
          const printed = JSON.parse(line);
          if ('port' in printed) listening(printed.port);
          else charges.push(printed);
        });
      });
      return { kill };
    },
    gateway: () => ackline('gateway', 'orders=billing', '--port', String(ports.gateway)),
    forwarder: () => ackline('forward', 'orders', 'billing', `http://127.0.0.1:${ports.service}`, ...forwardFlags),
  };
  const running = {};
  [running.service, running.gateway] = await Promise.all([starters.service(), starters.gateway()]);
  running.forwarder = await starters.forwarder();
  return {
    charges,
    url: running.gateway.url,
    bus: await openBus({ url: redis.url }),
    async crash(name: string) {
      await running[name].kill();
      running[name] = await starters[name]();
    },
  };
}
