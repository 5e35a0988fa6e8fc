import { findCommand } from '../scripts/setup/programs.mjs';
import { tempFolder } from '../src/local/after-exit.js';
import { onFreePort, startServerProcess } from '../src/local/server-process.js';
import { startChild, startProxy, startRedis, stopAll } from '../test/support/index.js';
import { HOST, type Server } from './systems/system.js';
import type { Figures } from './trials/load.js';
import type { Trials } from './trials/process.js';

export interface Setting {
  server?: 'redis' | 'nats';
  isDurable?: boolean;
  /** Milliseconds that a proxy adds to each round trip. */
  roundTrip?: number;
}

export type RunTrial = <Name extends keyof Trials>(
  trial: Name,
  options?: Parameters<Trials[Name]>[1],
) => Promise<Figures>;

const LONGEST_TRIAL = 300_000;

export const natsServer: string | undefined = findCommand('nats-server');

function startNats(): Promise<{ port: number; stop(): Promise<void> }> {
  const folder = tempFolder('nats');
  return onFreePort(async (port) => {
    const args = ['--jetstream', '--addr', HOST, '--port', String(port), '--store_dir', folder.path];
    const server = await startServerProcess(natsServer as string, args, { ready: /Server is ready/ });
    return { port, stop: () => server.stop().then(folder.remove) };
  });
}

async function runTrial(trial: string, server: Server, options: unknown): Promise<Figures> {
  const child = startChild(new URL('trials/process.ts', import.meta.url), {
    args: [JSON.stringify({ trial, server, options })],
    execArgv: ['--import', 'tsx', ...(process.env.BENCH_PROFILE ? ['--cpu-prof'] : [])],
  });
  const deadline = setTimeout(() => child.kill(), LONGEST_TRIAL);
  await child.exited;
  clearTimeout(deadline);
  if (child.messages.length === 0) throw new Error(`The ${trial} trial failed:\n${child.stderr}`);
  return child.messages[0];
}

/** Gives `work` a new server. Every Redis has the same settings, and none rewrites its log during a trial. */
export async function withServer(setting: Setting, work: (run: RunTrial) => Promise<Figures>): Promise<Figures> {
  const { isDurable = false, roundTrip } = setting;
  const args = ['--auto-aof-rewrite-percentage', '0'];
  const persistence = isDurable ? 'always' : 'none';
  const server = await (setting.server === 'nats' ? startNats() : startRedis({ persistence, args }));
  try {
    const proxy = roundTrip ? Object.assign(await startProxy(server), { latency: roundTrip / 2 }) : undefined;
    return await work((trial, options) => runTrial(trial, { port: (proxy ?? server).port, isDurable }, options));
  } finally {
    await server.stop();
    await stopAll();
  }
}
