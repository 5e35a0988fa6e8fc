import { reachablePart } from '../admin/reachable.js';
import { Overview } from '../alerts/overview.js';
import { type Admin, type Bus, ConnectionError } from '../index.js';
import { catalogOf } from '../storage/catalog.js';
import { messageOf } from '../util/errors.js';
import { SingleFlight } from '../util/single-flight.js';
import { within } from '../util/timers.js';
import { SECOND } from '../util/units.js';
import type { Health } from './views.js';

const TIMEOUT = 2 * SECOND;

async function readFrom(source: Pick<Admin, 'alerts' | 'survey'>): Promise<Health> {
  const [alerts, { topics }] = await Promise.all([source.alerts(), source.survey()]);
  return { at: Date.now(), alerts, topics };
}

async function readHealth(bus: Bus): Promise<Health> {
  const { catalog, up, down } = await reachablePart(catalogOf(bus));
  if (down.size === 0) return readFrom(bus.admin.redacted);
  return readFrom(new Overview(catalog)).catch((error) => {
    const nodes = `Nodes that are down: ${[...down.keys()].join(', ')}. Nodes that answer: ${up.join(', ')}`;
    throw new ConnectionError(`The topics cannot be listed (${messageOf(error)}). ${nodes}`);
  });
}

/** A reading may be slow just because there are many topics, so Redis counts as gone only if a cheap call hangs too. */
async function unlessSilent(admin: Admin, reading: Promise<Health>): Promise<Health> {
  for (;;) {
    const health = await within(SECOND, reading, () => undefined);
    if (health) return health;
    await within<unknown>(TIMEOUT, Promise.race([reading, admin.topics()]), () => {
      throw new ConnectionError('Redis has stopped answering');
    });
  }
}

/** Reads the alerts and every topic. Those who ask during a reading share it. */
export function healthReader(bus: Bus): () => Promise<Health> {
  const reading = new SingleFlight<Health>();
  return () => reading.run(() => unlessSilent(bus.admin, readHealth(bus)));
}
