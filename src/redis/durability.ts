import { DurabilityError, PermissionError } from '../util/errors.js';
import { integer, isRecord, oneOf, type Reader, required, shape } from '../util/options.js';
import { counted, MB } from '../util/units.js';
import type { Connection } from './connection.js';
import { isTransient } from './errors.js';
import { type Info, parsePairs, replicasOf, responsiveReplicas } from './info.js';

/**
 * What a confirmed publish means. `'fsync'`: it is on the server's disk. `'replica'`, or `{ replicas }`: it has reached
 * one replica, or that many. `'unchecked'`: the server said so. `'auto'`: replicas where there are any, else fsync.
 */
export type Durability = 'auto' | 'fsync' | 'replica' | 'unchecked' | { replicas: number };

export const durability: Reader<Durability> = (value, name) =>
  isRecord(value)
    ? { replicas: required(shape({ replicas: integer(1, 16) })(value, name).replicas, `${name}.replicas`) }
    : oneOf('auto', 'fsync', 'replica', 'unchecked')(value, name);

/** Whether, under Sentinel, this level confirms nothing until a failover has been ruled out. */
export const rulesOutFailover = (level: Durability): boolean => level === 'auto' || level === 'replica';

/** What a server does to keep, or lose, its data. */
export interface ServerSafety {
  info: Info;
  /** Whether every write is synced before its reply; unknown where the server hides a setting. */
  fsync: boolean | undefined;
  /** The append-only file was only just switched on, and is not complete yet. */
  fsyncStarting: boolean;
  /** Replicas that have been sent the data. One that is still loading it counts, so that `'auto'` waits for it. */
  replicas: number;
  /** Those of them that have loaded it, and have answered in the last seconds. */
  responsiveReplicas: number;
  cliCommand: string;
  /** Whether `CONFIG` reaches its settings. If not, either an ACL is in the way or it is a managed service. */
  config: 'allowed' | 'denied' | 'absent';
  /** Unknown where neither `INFO` nor `CONFIG` gives it. */
  evictionPolicy: string | undefined;
}

type Settings = Partial<Record<string, string>>;

/** The settings that bear on safety, as far as the server reveals them. */
async function readSettings(connection: Connection): Promise<[Settings, ServerSafety['config']]> {
  const names = ['appendonly', 'appendfsync', 'no-appendfsync-on-rewrite', 'maxmemory-policy'];
  try {
    const settings = parsePairs((await connection.send('config', 'get', ...names)) as string[]);
    return [settings, settings.appendonly ? 'allowed' : 'absent'];
  } catch (error) {
    if (isTransient(error)) throw error;
    return [{}, error instanceof PermissionError ? 'denied' : 'absent'];
  }
}

function syncsEveryWrite(info: Info, settings: Settings): boolean | undefined {
  const { appendonly, appendfsync, 'no-appendfsync-on-rewrite': skipsInRewrite } = settings;
  if (info.aof_enabled === '0') return false;
  if (!appendonly || !appendfsync || !skipsInRewrite) return undefined;
  return appendonly === 'yes' && appendfsync === 'always' && skipsInRewrite === 'no';
}

export async function inspectSafety(connection: Connection): Promise<ServerSafety> {
  const [info, [settings, config]] = await Promise.all([connection.info(), readSettings(connection)]);
  const rewriting = info.aof_rewrite_in_progress === '1' || info.aof_rewrite_scheduled === '1';
  const replicas = replicasOf(info);
  return {
    info,
    fsyncStarting: rewriting && info.aof_base_size === '0' && Number(info.aof_current_size) < MB,
    fsync: syncsEveryWrite(info, settings),
    replicas: replicas.length,
    responsiveReplicas: responsiveReplicas(info),
    cliCommand: connection.cliCommand,
    config,
    evictionPolicy: info.maxmemory_policy || settings['maxmemory-policy'],
  };
}

/** Ackline's data has no expiry, so the `volatile-*` policies leave it alone. Any other may not. */
export function isSafePolicy(policy: string): boolean {
  return policy === 'noeviction' || policy.startsWith('volatile-');
}

/** How to change settings on this server. They are given as `CONFIG SET` takes them. */
export function howToSet({ config, cliCommand }: ServerSafety, settings: string): string {
  return config === 'absent' ? `In the service's settings, set ${settings}` : `${cliCommand} CONFIG SET ${settings}`;
}

export const SYNC_EVERY_WRITE = 'appendonly yes appendfsync always no-appendfsync-on-rewrite no';

/** The reason to refuse a server, unless it is known not to evict Ackline's keys. */
export function evictionRisk(safety: ServerSafety, asked: Durability): DurabilityError | undefined {
  const { evictionPolicy } = safety;
  if (!evictionPolicy) {
    // This level is the way to use a service that hides its settings.
    if (asked === 'unchecked') return undefined;
    return new DurabilityError(
      'Redis does not reveal its maxmemory-policy, so it may evict whole topics. Allow CONFIG GET, or turn eviction ' +
        "off in the service's settings and connect with durability: 'unchecked'.",
    );
  }
  if (isSafePolicy(evictionPolicy)) return undefined;
  return new DurabilityError(
    `Redis may evict whole topics, because its maxmemory-policy is ${evictionPolicy}. Fix it with:\n` +
      `  ${howToSet(safety, 'maxmemory-policy noeviction')}`,
  );
}

function waysToDurability(safety: ServerSafety, isAuto: boolean): (string | false)[] {
  if (safety.config === 'absent') {
    return [
      `Add a replica in the service's settings${isAuto ? '' : ", and connect with durability: 'auto'"}`,
      'Publish through the PostgreSQL outbox, which survives the loss of Redis',
    ];
  }
  return [
    safety.config === 'denied'
      ? `${safety.cliCommand} ACL SETUSER <user> '+config|get'  # an ACL hides it`
      : `${howToSet(safety, SYNC_EVERY_WRITE)}  # and in redis.conf`,
    isAuto && 'redis-cli -h <second server> REPLICAOF <this host> <this port>  # add a replica',
    'npx ackline dev  # a local durable Redis',
  ];
}

export function notDurable(safety: ServerSafety, asked: Durability): DurabilityError {
  const isAuto = asked === 'auto';
  const disk =
    safety.fsync === undefined ? 'does not reveal its appendfsync setting' : 'does not sync each write to disk';
  const fixes = [
    ...waysToDurability(safety, isAuto),
    isAuto
      ? 'export ACKLINE_DURABILITY=unchecked  # accept the risk'
      : "connect({ durability: 'unchecked' })  // accept the risk",
  ];
  const problem = `Redis ${disk}${isAuto ? ' and has no replica' : ''}, so a restart could lose confirmed messages.`;
  return new DurabilityError([`${problem} Do one of these:`, ...fixes.filter(Boolean)].join('\n  '));
}

export function tooFewReplicas(needed: number, problem: string): DurabilityError {
  return new DurabilityError(
    `A confirm needs ${counted(needed, 'replica')}, but ${problem}. Bring a replica back, or ` +
      "if this Redis now stands alone, connect with durability: 'fsync'.",
  );
}

export const unreplicated = (needed: number): DurabilityError =>
  tooFewReplicas(needed, 'the write has not reached that many');
