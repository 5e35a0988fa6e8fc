import type { Connection } from '../redis/connection.js';
import { isPastLimit } from '../storage/access.js';
import type { Partition } from '../storage/partition.js';
import { MB, SECOND } from '../util/units.js';

/** A server's memory, as a client reads it. */
export interface Memory {
  /** Its `maxmemory`, or 0 for none. */
  limit: number;
  used: number;
  /** How many keys it may evict: under a `volatile-*` policy those with an expiry, and otherwise none. */
  expiring: number;
  keys: number;
  /** The part of `used` that is buffers, scripts and tables, and not the values of keys. */
  overhead: number;
}

/** Topics' sizes are estimates. If some of their bytes were taken for a cache's, there would be no reserve. */
const SIZE_MARGIN = 1.25;
/** Without this bound, a few small locks beside one large key that never expires would pass for a cache. */
const LARGEST_EVICTABLE_SIZE = MB;

/** A limit that was only inferred is soon tried again, since the plan may have been changed. */
const INFERRED_LIMIT_LIFE = 10 * SECOND;

const inferredLimits = new WeakMap<Connection, { limit: number; expires: number }>();

/** A service that hides its limit still shows where it is, by refusing a write. Returns 0 if it has not lately. */
async function inferLimit(partition: Partition, connection: Connection, used: number): Promise<number> {
  const { refusedBytes } = partition;
  partition.refusedBytes = undefined;
  if (used === 0) return 0;
  // Redis refuses neither a worker's calls nor a relay's, so their processes have to ask.
  const excess = (await isPastLimit(connection, [partition.keys.of('meta')])) ? 0 : refusedBytes;

  const now = performance.now();
  const inferred = inferredLimits.get(connection);
  const known = inferred && now < inferred.expires ? inferred.limit : 0;
  if (excess === undefined) return known;
  // Handlers take the server past its limit, so the lowest refusal is the nearest to it.
  const limit = Math.min(known || Infinity, used + excess);
  inferredLimits.set(connection, { limit, expires: now + INFERRED_LIMIT_LIFE });
  return limit;
}

/** Reads the memory of the server that a partition is on. */
export async function readMemory(partition: Partition): Promise<Memory> {
  const connection = await partition.connection();
  const info = await connection.info();
  const figure = (name: string): number => Number(info[name] ?? 0);
  const databases = Object.entries(info).filter(([name]) => /^db\d+$/.test(name));
  const count = (pattern: RegExp): number =>
    databases.reduce((sum, [, line = '']) => sum + Number(pattern.exec(line)?.[1] ?? 0), 0);

  const used = figure('used_memory') - figure('mem_not_counted_for_evict');
  const limit = info.maxmemory ? figure('maxmemory') : await inferLimit(partition, connection, used);
  partition.isLimitInferred = !info.maxmemory && limit > 0;
  return {
    limit,
    used,
    expiring: info.maxmemory_policy?.startsWith('volatile-') ? count(/\bexpires=(\d+)/) : 0,
    keys: count(/\bkeys=(\d+)/),
    overhead: figure('used_memory_overhead'),
  };
}

/**
 * About how many bytes Redis frees by evicting one key. It does not say, so what the topics leave unexplained is shared
 * evenly among all keys.
 */
export function evictableSize({ used, expiring, keys, overhead }: Memory, topicBytes: number): number {
  const others = Math.max(used - overhead - topicBytes * SIZE_MARGIN, 0);
  return expiring > 0 ? Math.min(Math.floor(others / keys), LARGEST_EVICTABLE_SIZE) : 0;
}

/** The reserve is 8% of a server, and more of a small one. This has to agree with storage/capacity.lua. */
const extraReserve = (limit: number): number => Math.max(Math.min(8 * MB, limit / 4) - limit * 0.08, 0);

/** How near a server is to its limit, on a scale where publishers wait from 0.9. A cache that it can evict counts as free. */
export function fullnessOf(memory: Memory, topicBytes: number): number {
  const { limit, used, expiring } = memory;
  return limit > 0 ? (used + extraReserve(limit) - expiring * evictableSize(memory, topicBytes)) / limit : 0;
}
