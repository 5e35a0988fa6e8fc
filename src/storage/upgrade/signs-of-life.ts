import type { Connection } from '../../redis/connection.js';
import type { Deployment } from '../../redis/deployment.js';
import { isTransient } from '../../redis/errors.js';
import { PermissionError, ServerError } from '../../util/errors.js';
import { pause } from '../../util/timers.js';
import { formatDuration, MINUTE, SECOND } from '../../util/units.js';
import { type Keys, presenceChannels } from '../keys.js';

const OLD_CONNECTION_NAME = 'ackline';
/** A relay reports every three seconds, and leaves its last report behind when it stops. */
const REPORT_LIFE = 5 * SECOND;

interface OldWorker {
  heard: number;
  lease: number;
  lost?: boolean;
  seenOn?: string;
}

/** For a command that an ACL, a proxy or a managed service may block. */
function unlessBlocked(error: unknown): undefined {
  if (error instanceof PermissionError || (error instanceof ServerError && !isTransient(error))) return undefined;
  throw error;
}

/**
 * The hosts that the old release is connected from, or nothing if that cannot be known. A connection shows its database
 * but not its prefix, so one for another prefix counts too.
 */
async function connectedHosts(redis: Deployment): Promise<string[] | undefined> {
  const hosts = new Set<string>();
  for (const connection of (await redis.primaries()).values()) {
    const list = (await connection.send('client', 'list').catch(unlessBlocked)) as string | undefined;
    const clients = (list ?? '')
      .split('\n')
      .map((line) => Object.fromEntries(line.split(' ').map((pair) => pair.split('='))));
    // If this very connection could not set its name, neither could the old release's.
    if (!clients.some(({ cmd, name }) => cmd === 'client|list' && name)) return undefined;
    for (const { name, db, addr } of clients) {
      if (name === OLD_CONNECTION_NAME && Number(db) === redis.database) hosts.add(addr.replace(/:\d+$/, ''));
    }
  }
  return [...hosts];
}

/** What the old release has left in one partition. It only reads. */
class Traces {
  readonly #connection: Connection;
  readonly #keys: Keys;

  constructor(connection: Connection, keys: Keys) {
    this.#connection = connection;
    this.#keys = keys;
  }

  /** The workers whose lease has not run out, unless Redis can tell that their process has gone. */
  async liveWorkers(channels: string): Promise<string[]> {
    const live: string[] = [];
    for (const group of await this.#groups()) {
      const workers = await this.#connection.send('hgetall', this.#keys.ofGroup('workers', group));
      for (const [name, json] of Object.entries(workers as Record<string, string>)) {
        const { heard, lease, lost, seenOn }: OldWorker = JSON.parse(json);
        if (lost || this.#since(heard) > lease) continue;
        const isKilled = seenOn === this.#connection.runId && (await this.#subscribers(channels + name)) === 0;
        if (!isKilled) live.push(`the worker ${name} of group "${group}"`);
      }
    }
    return live;
  }

  /** The milliseconds since a relay last reported. */
  async sinceReport(): Promise<number> {
    const json = (await this.#connection.send('hget', this.#keys.of('meta'), 'outboxReports')) as string | null;
    return this.#since(...Object.values<{ at: number }>(JSON.parse(json ?? '{}')).map(({ at }) => at));
  }

  /** The milliseconds since a producer, a worker or a relay last wrote. Other programs' entries do not count. */
  async sinceWrite(): Promise<number> {
    let since = await this.sinceReport();
    for (const group of await this.#groups()) {
      const heard = await this.#connection.send('hget', this.#keys.ofGroup('state', group), 'heard');
      since = Math.min(since, this.#since(Number(heard)));
    }
    let cursor = '0';
    do {
      const page = await this.#connection.send('hscan', this.#keys.of('producers'), cursor, 'count', 500);
      const [next, flat] = page as [string, string[]];
      const times = flat.filter((_, index) => index % 2 === 1).map((json) => JSON.parse(json).at ?? 0);
      since = Math.min(since, this.#since(...times));
      cursor = next;
    } while (cursor !== '0');
    return since;
  }

  async #groups(): Promise<string[]> {
    return (await this.#connection.send('hkeys', this.#keys.of('groups'))) as string[];
  }

  async #subscribers(channel: string): Promise<number | undefined> {
    const reply = await this.#connection.send('pubsub', 'numsub', channel).catch(unlessBlocked);
    return (reply as [string, number] | undefined)?.[1];
  }

  #since(...times: number[]): number {
    return Math.max(0, this.#connection.clock.read() - Math.max(0, ...times));
  }
}

/** Describes each process of the old release that may still use a topic. `partitions` has each partition's keys. */
export async function signsOfLife(redis: Deployment, prefix: string, partitions: readonly Keys[]): Promise<string[]> {
  const ofEach = <T>(read: (traces: Traces) => Promise<T>): Promise<T[]> =>
    Promise.all(
      partitions.map((keys) =>
        redis.withRetry(async () => read(new Traces(await redis.connection('work', keys.of('meta')), keys))),
      ),
    );
  const sinceReport = async (): Promise<number> => Math.min(...(await ofEach((traces) => traces.sinceReport())));

  const signs = [...new Set((await ofEach((traces) => traces.liveWorkers(presenceChannels(prefix)))).flat())];
  const hosts = await redis.withRetry(() => connectedHosts(redis));
  signs.push(...(hosts ?? []).map((host) => `a connection from ${host}`));

  const sinceWrite = hosts ? Infinity : Math.min(...(await ofEach((traces) => traces.sinceWrite())));
  if (sinceWrite < MINUTE) {
    const ago = formatDuration(Math.ceil(sinceWrite / SECOND) * SECOND || SECOND);
    signs.push(`a write ${ago} ago (CLIENT LIST is blocked or shows no names, so a minute must pass with none)`);
  }

  // A relay that has just stopped looks like one that runs, until its next report is overdue.
  const age = await sinceReport();
  if (age >= REPORT_LIFE) return signs;
  if (signs.length === 0) await pause(REPORT_LIFE - age + 100, redis.closed);
  return (await sinceReport()) < REPORT_LIFE ? ['an outbox relay', ...signs] : signs;
}
