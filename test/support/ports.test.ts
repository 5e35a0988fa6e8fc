import { expect, test } from 'vitest';
import { startRedis } from './index.js';
import { reservePort } from './ports.js';

test("a server's port stays reserved while the server is down", async () => {
  await using redis = await startRedis({ persistence: 'none' });
  await redis.kill();

  await expect(reservePort(redis.port)).rejects.toThrow(/reserved for another server/);
});
