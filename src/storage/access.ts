import type { Connection } from '../redis/connection.js';
import type { Deployment } from '../redis/deployment.js';
import { isOutOfMemory, isRefusingWrites } from '../redis/errors.js';
import { messageOf, PermissionError } from '../util/errors.js';
import accessLua from './access.lua';
import { topicsKey } from './keys.js';
import { fromLua, type LuaList, onKey, Query, Script } from './script.js';

/** Every command that Ackline cannot do without, with arguments enough for an ACL to find its key, `K`. */
const NEEDED = [
  'info, time, script|load s, evalsha s 1 K, wait 1 1',
  'exists K, type K, unlink K, pexpire K 1',
  'hdel K f, hexists K f, hget K f, hgetall K, hincrby K f 1, hkeys K, hlen K, hmget K f, hrandfield K, hset K f v',
  'hstrlen K f, llen K, lpush K v, lrange K 0 0, lset K 0 v, ltrim K 0 0, rpush K v',
  'sadd K v, scard K, smembers K, smismember K v, spop K, srem K v',
  'zadd K 0 v, zcard K, zcount K 0 0, zrange K 0 0, zrem K v, zremrangebyrank K 0 0, zremrangebyscore K 0 0, zscore K v',
  'hscan K 0, sismember K v, zrank K v, zscan K 0',
  'xack K g 0, xadd K * f v, xautoclaim K g c 0 0, xlen K, xpending K g, xrange K - +, xrevrange K + -, xtrim K minid 0',
  'xclaim K g c 0 0, xdel K 0, xread streams K 0, xreadgroup group g c streams K >',
  'xgroup|create K g 0, xgroup|destroy K g, xgroup|setid K g 0, xinfo|consumers K g, xinfo|groups K, xinfo|stream K',
].flatMap((row) => row.split(', '));

export const NEEDED_COMMANDS = NEEDED.map((line) => line.split(' ')[0] as string);

const CHECK = new Query<{ denied: LuaList<number> }>(onKey('any'), accessLua, 'check');
const PROBE = new Script<unknown>(onKey('any'), accessLua, 'probe');
const PROBE_FOR_ROOM = new Script<unknown>(onKey('any'), accessLua, 'probe', { addsMessages: true });

/** The error that the server gives for any write, if it takes none. `keys` only route the call. */
export async function findWriteRefusal(connection: Connection, keys: readonly string[]): Promise<string | undefined> {
  try {
    await PROBE.call(connection, keys, {});
    return undefined;
  } catch (error) {
    if (isRefusingWrites(error)) return messageOf(error);
    throw error;
  }
}

/** Whether the server is past its `maxmemory`, which it shows even if it hides the figure. `keys` only route the call. */
export async function isPastLimit(connection: Connection, keys: readonly string[]): Promise<boolean> {
  try {
    await PROBE_FOR_ROOM.call(connection, keys, {});
    return false;
  } catch (error) {
    if (isOutOfMemory(error) || isRefusingWrites(error)) return isOutOfMemory(error);
    throw error;
  }
}

/** The commands that the user's ACL refuses. `keys` only route the call: some services refuse a script with none. */
export async function deniedCommands(
  connection: Connection,
  prefix: string,
  keys: readonly string[],
  needed: readonly string[] = NEEDED,
): Promise<string[]> {
  const commands = needed.map((line) => line.split(/[ |]/).map((word) => (word === 'K' ? topicsKey(prefix) : word)));
  const { result } = await CHECK.call(connection, keys, { commands });
  return fromLua(result.denied).map((index) => needed[index]?.split(' ')[0] as string);
}

/** Refuses a user who lacks a command, before a script can fail for it halfway through. */
export async function requireAccess(redis: Deployment, prefix: string): Promise<void> {
  const key = topicsKey(prefix);
  const denied = await redis
    .withRetry(async () => deniedCommands(await redis.connection('work', key), prefix, [key]))
    .catch((error) => {
      if (!(error instanceof PermissionError && /\bkeys?\b/.test(error.message))) throw error;
      throw new PermissionError(
        `This Redis user may not use the keys. Grant them with: ACL SETUSER <user> ~${prefix}:*`,
      );
    });
  if (denied.length === 0) return;
  throw new PermissionError(
    `This Redis user may not run ${denied.join(', ').toUpperCase()} on the keys ${prefix}:*. ` +
      `Grant it with: ACL SETUSER <user> ~${prefix}:* ${denied.map((command) => `+${command}`).join(' ')}`,
  );
}
