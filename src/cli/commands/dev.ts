import { once } from 'node:events';
import { mkdir, readFile, writeFile } from 'node:fs/promises';
import { resolve } from 'node:path';
import type { Command } from 'commander';
import { connect } from '../../index.js';
import { type RedisServer, startRedisServer } from '../../local/redis-server.js';
import { PortInUseError } from '../../local/server-process.js';
import { messageOf } from '../../util/errors.js';
import { Cleanup } from '../cleanup.js';
import { portFlag } from '../flags.js';
import { report } from '../terminal/output.js';
import { interruption } from '../terminal/process.js';

interface DevFlags {
  port: number;
  dir: string;
  dashboardPort?: number;
  json?: boolean;
}

const USUAL_PORT = 6379;
const PID_FILE = 'redis.pid';

function isRunning(pid: number): boolean {
  try {
    return pid > 0 && process.kill(pid, 0);
  } catch {
    return false;
  }
}

/** A folder that exists already may hold other files, such as the project's own, so git is left to see it. */
async function makeIgnoredFolder(dir: string): Promise<void> {
  const isNew = (await mkdir(dir, { recursive: true })) !== undefined;
  if (isNew) await writeFile(resolve(dir, '.gitignore'), '# The data of `ackline dev`.\n*\n');
}

async function startRedis({ port, dir }: DevFlags): Promise<RedisServer> {
  // Redis locks nothing, and two servers would write over each other's files.
  const pidFile = resolve(dir, PID_FILE);
  const pid = Number(await readFile(pidFile, 'utf8').catch(() => 0));
  if (isRunning(pid)) {
    throw new Error(
      `Process ${pid} is using ${dir}. Stop it, or choose another --dir. If it is not Redis, delete ${pidFile}.`,
    );
  }
  await makeIgnoredFolder(dir);
  return startRedisServer({ port: port || undefined, dir, args: ['--pidfile', pidFile] }).catch((error) => {
    if (!(error instanceof PortInUseError)) throw new Error(messageOf(error).replaceAll('\n', ' '));
    throw new Error(`Port ${port} is in use, perhaps by another Redis. Stop that, or choose another with --port.`);
  });
}

async function dev(flags: DevFlags): Promise<void> {
  const stopped = once(interruption(), 'abort');
  await using cleanup = new Cleanup();
  const redis = await startRedis(flags);
  cleanup.add(() => redis.stop());
  const bus = await connect({ url: redis.url, monitor: true });
  cleanup.add(() => bus.close({ timeout: '1s' }));
  const { serveDashboard } = await import('../../dashboard/index.js');
  const dashboard = await serveDashboard(bus, { port: flags.dashboardPort });
  cleanup.add(() => dashboard.close());

  await report(
    flags,
    { redis: redis.url, dashboard: dashboard.url, dir: redis.dir },
    `Redis      ${redis.url}  (syncs every write to ${redis.dir})`,
    `Dashboard  ${dashboard.url}`,
    ...(redis.port === USUAL_PORT ? [] : [`In other terminals: export REDIS_URL=${redis.url}`]),
    'Stop with Ctrl-C. The data stays.',
  );
  if (await Promise.race([stopped.then(() => false), redis.exited.then(() => true)])) {
    throw new Error(`Redis has stopped: ${redis.log().trim().split('\n').at(-1)}`);
  }
}

export function addDev(program: Command): void {
  program
    .command('dev')
    .description('run a local Redis for development, with the dashboard')
    .option('--port <port>', "Redis's port, or 0 for any", portFlag, USUAL_PORT)
    .option('--dir <folder>', 'where the data is kept', '.ackline')
    .option('--dashboard-port <port>', "the dashboard's port, or 0 for any (default: 7379)", portFlag)
    .option('--json', 'print JSON')
    .action(dev);
}
