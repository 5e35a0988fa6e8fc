import type { ComponentChildren, VNode } from 'preact';
import type { TenantStats } from '../../../index.js';
import { formatDuration } from '../../../util/units.js';
import { apiUrl } from '../api.js';
import { number, rateLimit, roughAge } from '../format.js';
import { FilterForm } from '../lists/filter-form.js';
import { useLive } from '../live.js';
import { useSteadyRows } from '../order.js';
import { Badge, Empty, Figure } from '../parts/basics.js';
import { TENANT } from '../parts/fields.js';
import { Awaited, Staleness } from '../parts/freshness.js';
import type { NamedGroup } from '../parts/status.js';
import { type Column, Table } from '../parts/table.js';
import { useGet } from '../reading.js';
import { linkTo, type Params } from '../route.js';
import { LimitsButton } from './limits.js';
import { PauseButton } from './pause.js';
import { HOLDS } from './states.js';

const POLL = 2000;

type Row = TenantStats & { topic: string; group: string };

const keyOf = ({ tenant }: Row): string => tenant ?? '';

function Name({ topic, group, tenant }: Row): VNode {
  if (tenant === null) return <span class="muted">Messages with no tenant</span>;
  return (
    <a class="line row-link" title={tenant} href={linkTo('group', { topic, group, tab: 'messages', tenant })}>
      {tenant}
    </a>
  );
}

/** A breaker can be open behind a pause or a limit, or while a probe runs. */
function Hold({ heldBy, breaker, breakerOpenMs, waiting, inFlight }: Row): VNode {
  const hold = heldBy ?? (breaker === 'open' ? 'breaker' : undefined);
  const [tone, label] = hold ? HOLDS[hold] : (['good', waiting + inFlight > 0 ? 'Taking turns' : 'Idle'] as const);
  return (
    <>
      <Badge tone={tone}>{label}</Badge>
      {breaker === 'open' && (
        <small class="line">
          {hold !== 'breaker' && 'Breaker open'} for {roughAge(breakerOpenMs)}
        </small>
      )}
    </>
  );
}

const limitsOf = ({ concurrency, rateLimit: limit }: Row): string =>
  [concurrency && `${number(concurrency)} at once`, limit && rateLimit(limit)].filter(Boolean).join(', ') || 'None';

function Buttons(row: Row): ComponentChildren {
  const { topic, group, tenant, heldBy } = row;
  if (tenant === null) return undefined;
  return (
    <div class="buttons">
      <LimitsButton target={{ topic, group, tenant }} stats={row} />
      <PauseButton target={{ topic, group, tenant }} isPaused={heldBy === 'paused'} />
    </div>
  );
}

const COLUMNS: Column<Row>[] = [
  { title: 'Tenant', look: 'lead strong', cell: Name },
  { title: 'Status', look: 'message', cell: Hold },
  { title: 'Oldest', look: 'number strong', cell: (row) => <Figure value={row.oldestAgeMs} format={formatDuration} /> },
  { title: 'Waiting', look: 'number', cell: (row) => <Figure value={row.waiting} /> },
  { title: 'Running', look: 'number', cell: (row) => <Figure value={row.inFlight} /> },
  { title: 'Weight', look: 'number', cell: (row) => number(row.weight) },
  { title: 'Limits', look: 'limits', cell: limitsOf },
  { title: '', look: 'row-actions', cell: Buttons },
];

function TenantTable({ of: { topic, group }, tenants }: { of: NamedGroup; tenants: TenantStats[] }): VNode {
  const rows = useSteadyRows(
    tenants.map((tenant) => ({ ...tenant, topic, group })),
    keyOf,
  );
  if (rows.length === 0) return <Empty>No tenant is waiting for its turn.</Empty>;
  return <Table columns={COLUMNS} rows={rows} keyOf={keyOf} look="fixed stacked" />;
}

function OneTenant({ of, tenant }: { of: NamedGroup; tenant: string }): VNode {
  const url = apiUrl('tenant', { topic: of.topic, group: of.group, tenant });
  const reading = useGet<TenantStats>(url, { every: POLL, revision: useLive().revision });
  return (
    <>
      <div class="toolbar">
        <strong>One tenant</strong>
        <Staleness of={reading} />
      </div>
      {reading.value ? <TenantTable of={of} tenants={[reading.value]} /> : <Awaited {...reading} />}
    </>
  );
}

/** The tenants that wait longest, or any one by its name. */
export function Tenants({ of, params }: { of: NamedGroup; params: Params }): VNode {
  return (
    <div class="card list">
      <FilterForm fields={[TENANT]} params={params} onSame={useLive().refresh} />
      {params.tenant ? (
        <OneTenant key={params.tenant} of={of} tenant={params.tenant} />
      ) : (
        <>
          <div class="toolbar">
            <strong>Waiting longest</strong>
            <span class="muted">Up to ten. Type a name to see any other.</span>
          </div>
          <TenantTable of={of} tenants={of.tenants} />
        </>
      )}
    </div>
  );
}
