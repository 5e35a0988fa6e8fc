import { connect } from 'ackline';
import type { Recorder } from '../ledger.js';
import type { Random } from '../random.js';
import type { Servers } from '../servers.js';
import { publish } from './publish.js';
import { GROUPS, plainOrder } from './workload.js';

const COUNT = 60;

/**
 * Publishes messages that fall due in the next second, and whose handlers publish. A full server stops the producers, so
 * without these its handlers would have next to nothing to do.
 */
export async function publishWithFollowUps(servers: Servers, random: Random, record: Recorder): Promise<void> {
  await using bus = await connect({ ...servers.connection, monitor: false });
  const batch = `delayed.${Date.now()}`;
  const publishing = Array.from({ length: COUNT }, (_, serial) => {
    const order = { ...plainOrder(`${batch}/${serial}`), followedUpBy: random.pick(GROUPS) };
    return publish(bus, record, order, { tenant: `t${random.between(1, 10)}`, delay: random.between(300, 1000) });
  });
  await Promise.all(publishing);
}
