// In a planned failover, Sentinel promotes one replica while the others go on following the old primary. They would
// confirm writes that are about to be thrown away, so a failover has to be ruled out before their word is taken.
import { type Info, replicasOf } from './info.js';
import type { Address } from './options.js';
import { addressOf, readInfo, type SentinelView, surveySentinels, type Watched } from './sentinel.js';
import { addressName } from './slots.js';

/** Why a primary cannot be trusted with writes yet. */
export interface FailoverRisk {
  /** Whether it is known to be on its way out. If not, there is too little evidence either way. */
  isCertain: boolean;
  reason: string;
}

/** Sentinels ping a replica every second, so after this long without a reply they have lost it too. */
const LOST_AFTER = 3000;

/** In these steps of a failover the promotion is over, and its leader already names the new primary. */
const AFTER_PROMOTION = ['reconf_slaves', 'update_config'];

const unknown = (reason: string): FailoverRisk => ({ isCertain: false, reason });

function isPromoting({ primary }: SentinelView): boolean {
  const isLeading = primary.flags?.includes('failover_in_progress') === true;
  return isLeading && !AFTER_PROMOTION.includes(primary['failover-state'] as string);
}

/** Each failover raises the epoch, and Sentinels with a lower one have yet to hear of it. */
function newestView(views: SentinelView[]): SentinelView | undefined {
  return views.toSorted((a, b) => Number(b.primary['config-epoch']) - Number(a.primary['config-epoch']))[0];
}

/**
 * Whether at least half of all Sentinels have lost the replica. The rest are then too few to elect a leader, so a host
 * that fails with both a Sentinel and a replica on it does not stop publishing. A Sentinel that does not list
 * the replica may have started after it left, or may just be behind, so it counts only if no other still hears from it.
 */
function isLost(replica: string, views: SentinelView[]): boolean {
  const sentinels = 1 + Math.max(...views.map(({ peers }) => peers.length));
  const listings = views.flatMap(({ replicas }) => replicas).filter((seen) => addressName(addressOf(seen)) === replica);
  const losses = listings.filter((seen) => Number(seen['last-ok-ping-reply']) > LOST_AFTER);
  const witnesses = losses.length === listings.length ? views.length : losses.length;
  return witnesses >= sentinels / 2;
}

/** The replicas that the Sentinels know of and that are not confirming this primary's writes. */
function missingReplicas(primary: Info, views: SentinelView[]): Map<string, Address> {
  const known = views.flatMap(({ replicas }) => replicas.map(addressOf));
  const missing = new Map(known.map((address) => [addressName(address), address]));
  for (const { address, isResponsive } of replicasOf(primary)) if (isResponsive) missing.delete(address);
  return missing;
}

/** Looks for a replica that a Sentinel may have promoted without the others knowing yet. */
async function findPossibleSuccessor(
  target: Watched,
  primary: Info,
  views: SentinelView[],
): Promise<string | undefined> {
  const findings = [...missingReplicas(primary, views)].map(async ([name, address]) => {
    const info = await readInfo(target, address);
    if (!info) return isLost(name, views) ? undefined : `The replica at ${name} does not answer`;
    // Just after a failover, Sentinels list the new primary or the old one among the replicas.
    const isSelfOrPredecessor = info.run_id === primary.run_id || info.master_replid === primary.master_replid2;
    return info.role === 'slave' || isSelfOrPredecessor ? undefined : `The replica at ${name} has become a primary`;
  });
  return (await Promise.all(findings)).find(Boolean);
}

/**
 * Resolves with nothing only if no replica had been promoted when the primary gave this `INFO`. At first only the
 * Sentinel that leads a failover knows of it, so either every Sentinel answers, or every replica is accounted for.
 */
export async function findFailoverRisk(target: Watched, primary: Info): Promise<FailoverRisk | undefined> {
  const { views, failures } = await surveySentinels(target);
  const newest = newestView(views);
  if (!newest) return unknown(failures.join('. '));
  if (views.some(isPromoting)) return { isCertain: true, reason: 'Sentinel is replacing the primary' };

  // The server is asked who it is, since an address can be translated and a Sentinel's copy of a run id can be stale.
  const name = addressName(newest.primaryAddress);
  const named = await readInfo(target, newest.primaryAddress);
  if (!named) return unknown(`Sentinel names ${name} as the primary, which does not answer`);
  if (named.run_id !== primary.run_id) return { isCertain: true, reason: `Sentinel has made ${name} the primary` };

  const successor = failures.length > 0 && (await findPossibleSuccessor(target, primary, views));
  return successor ? unknown([successor, ...failures].join('. ')) : undefined;
}
