import type { Catalog } from '../../storage/catalog.js';
import type { PgPool } from '../../storage/sql-client.js';

/** A relay, as `drain` and the health indicator for NestJS see it. */
export interface RunningRelay {
  readonly pool: PgPool;
  /** Why it is unhealthy, if it is. */
  error(): string | undefined;
}

/** The symbol is registered, since in CommonJS each entry point is a bundle of its own. */
const RELAYS = Symbol.for('ackline.relays');

/** The relays that run on a bus. */
export function relaysOf(catalog: Catalog & { [RELAYS]?: Set<RunningRelay> }): Set<RunningRelay> {
  catalog[RELAYS] ??= new Set();
  return catalog[RELAYS];
}

/** Lists a relay until it has stopped. */
export function listRelay(catalog: Catalog, relay: RunningRelay, stopped: AbortSignal): void {
  relaysOf(catalog).add(relay);
  stopped.addEventListener('abort', () => relaysOf(catalog).delete(relay));
}
