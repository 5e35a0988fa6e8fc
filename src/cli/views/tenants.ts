import type { TenantStats } from '../../index.js';
import { quoted } from '../../stats/tenants.js';
import { formatDuration } from '../../util/units.js';
import { type Column, table, wrap } from '../terminal/layout.js';
import { number } from '../terminal/text.js';

/** A name is quoted, so that none can pass for another or for the messages that have no tenant. */
const NAME: Column<TenantStats> = {
  title: 'TENANT',
  kind: 'prose',
  cell: ({ tenant }) => (tenant === null ? 'none' : quoted(tenant)),
};

const STATE: Column<TenantStats>[] = [
  { title: 'OLDEST', kind: 'number', cell: ({ oldestAgeMs }) => (oldestAgeMs ? formatDuration(oldestAgeMs) : '-') },
  { title: 'WAITING', kind: 'number', cell: ({ waiting }) => number(waiting) },
  { title: 'RUNNING', kind: 'number', cell: ({ inFlight }) => number(inFlight) },
  {
    title: 'BREAKER',
    cell: ({ breaker, breakerOpenMs }) => (breaker === 'open' ? `open ${formatDuration(breakerOpenMs)}` : breaker),
  },
  { title: 'HELD BY', cell: ({ heldBy }) => (heldBy === 'paused' ? 'pause' : (heldBy ?? '-')) },
];

/** The tenants that wait longest in each group, if there are any. */
export function tenantsTable(groups: { name: string; tenants: TenantStats[] }[]): string[] {
  const rows = groups.flatMap(({ name, tenants }) => tenants.map((tenant) => ({ group: name, ...tenant })));
  return rows.length > 0 ? table([{ title: 'GROUP', cell: ({ group }) => group }, NAME, ...STATE], rows) : [];
}

/** One tenant, with the limits that apply to it. */
export function tenantView(tenant: TenantStats): string[] {
  const { weight, concurrency, rateLimit } = tenant;
  const rate = rateLimit && `${rateLimit.max}/${formatDuration(rateLimit.per)}`;
  const limits = `Weight ${weight}, concurrency ${concurrency ?? 'unlimited'}, rate ${rate ?? 'unlimited'}`;
  return [...table([NAME, ...STATE], [tenant]), '', ...wrap('', limits)];
}
