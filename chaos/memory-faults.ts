import { setTimeout as sleep } from 'node:timers/promises';
import type { TestRedis } from '../test/support/index.js';
import type { Random } from './random.js';
import type { Faults } from './schedule.js';

const MB = 2 ** 20;
/** More than trimming can win back. */
const BALLAST = 32 * MB;

/** A primary, and a key that it may hold. */
type Place = [redis: TestRedis, key: string];

const usedBy = async (redis: TestRedis): Promise<number> => Number((await redis.info('memory')).used_memory);

async function release([redis, key]: Place): Promise<void> {
  await redis.client.del(key);
  await redis.client.config('SET', 'maxmemory', 0);
}

/** The two ways in which another program's key can leave a server full. */
export function memoryFaults(choosePlace: (random: Random) => Promise<Place>): Faults {
  return {
    /** Past `maxmemory`, where Redis itself refuses writes. */
    async 'fill-memory'(random) {
      const [redis, key] = await choosePlace(random);
      await redis.client.config('SET', 'maxmemory', (await usedBy(redis)) + 8 * MB);
      await redis.client.setrange(key, BALLAST, 'x');
      const answer = await redis.client.append(key, 'x').catch(String);
      if (!String(answer).includes('OOM')) throw new Error(`The server is not full: it answered ${answer} to a write`);
      await sleep(random.between(2000, 2500));
      await release([redis, key]);
    },
    /** Into the reserve, for long enough that the checker would see them stand still. */
    async 'crowd-memory'(random) {
      const [redis, key] = await choosePlace(random);
      await redis.client.setrange(key, BALLAST, 'x');
      const used = await usedBy(redis);
      await redis.client.config('SET', 'maxmemory', Math.round(Math.max(used + 4 * MB, used / 0.94)));
      await sleep(random.between(4500, 5000));
      await release([redis, key]);
    },
  };
}
