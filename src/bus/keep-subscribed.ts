import type { Connection } from '../redis/connection.js';
import type { Deployment } from '../redis/deployment.js';

/** Calls `subscribe`, and again whenever that fails or its socket ends, for as long as the subscription is wanted. */
export async function keepSubscribed(
  redis: Deployment,
  subscribe: () => Promise<Connection>,
  isWanted: () => boolean,
): Promise<void> {
  for (let failures = 0; !redis.closed.aborted && isWanted(); ) {
    try {
      const connection = await subscribe();
      failures = 0;
      await connection.ended;
    } catch {
      await redis.backOff(++failures);
    }
  }
}
