import type { Group } from '../storage/group.js';
import { ON_GROUP, Query } from '../storage/script.js';
import { shorten } from '../util/shorten.js';
import tenantsLua from './tenants.lua';

/** What one tenant has in a group. */
export interface TenantStats {
  /** Null for the messages that have none. */
  tenant: string | null;
  /** Those that wait only for its turn. It leaves out any that are unread, retrying or behind another with their key. */
  waiting: number;
  /** Running: with a worker. */
  inFlight: number;
  /** The age of the first of `waiting`, or 0. */
  oldestAgeMs: number;
  /** What keeps it from starting more, or null if it only has to wait for its turn. */
  heldBy: 'paused' | 'concurrency' | 'rate-limit' | 'breaker' | null;
  breaker: 'open' | 'closed';
  /** How long its breaker has been open, or 0. */
  breakerOpenMs: number;
  weight: number;
  /** The limits that apply to it: its own, or else those of `perTenant`. `per` is in milliseconds. */
  concurrency: number | null;
  rateLimit: { max: number; per: number } | null;
}

const OF_ONE = new Query<TenantStats>(ON_GROUP, tenantsLua, 'of_one');

const MOST_LISTED = 10;
const LONGEST_NAME = 64;

const HOLDS = {
  paused: 'is paused',
  concurrency: 'is at its concurrency limit',
  'rate-limit': 'is at its rate limit',
  breaker: 'has its breaker open',
};

export async function readTenant(group: Group, tenant: string): Promise<TenantStats> {
  return (await group.run(OF_ONE, { tenant })).result;
}

/** The tenants that have waited longest, from each partition's own list. */
export function longestWaiting(lists: TenantStats[][]): TenantStats[] {
  const all = lists.flat().sort((a, b) => b.oldestAgeMs - a.oldestAgeMs);
  // Messages with no tenant are listed by every partition.
  const [first, ...others] = all.filter(({ tenant }) => tenant === null);
  if (!first) return all.slice(0, MOST_LISTED);
  for (const other of others) {
    first.waiting += other.waiting;
    first.inFlight += other.inFlight;
  }
  const listed = all.filter((tenant) => !others.includes(tenant));
  // A group that has only priorities has no tenants to speak of.
  return listed.length === 1 && !first.heldBy ? [] : listed.slice(0, MOST_LISTED);
}

export const quoted = (name: string): string => JSON.stringify(shorten(name, LONGEST_NAME));

/** A sentence that says why a tenant starts nothing, if something holds it back. */
export function describeHold({ tenant, heldBy }: TenantStats): string | undefined {
  if (!heldBy) return undefined;
  return `${tenant === null ? 'The share of messages with no tenant' : `Tenant ${quoted(tenant)}`} ${HOLDS[heldBy]}.`;
}
