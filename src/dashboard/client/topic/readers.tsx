import type { VNode } from 'preact';
import type { ForeignGroupStats, TopicStats } from '../../../index.js';
import { formatDuration } from '../../../util/units.js';
import { number } from '../format.js';
import { Empty, Figure, Section } from '../parts/basics.js';
import { type NamedGroup, Status } from '../parts/status.js';
import { type Column, Table } from '../parts/table.js';
import { linkTo } from '../route.js';

const Name = ({ topic, group }: NamedGroup): VNode => (
  <a class="row-link" href={linkTo('group', { topic, group })}>
    {group}
  </a>
);

const COLUMNS: Column<NamedGroup>[] = [
  { title: 'Group', look: 'lead wide strong', cell: Name },
  { title: 'Status', look: 'message', cell: (row) => <Status of={row} /> },
  { title: 'Oldest', look: 'number', cell: (row) => <Figure value={row.oldestAgeMs} format={formatDuration} /> },
  { title: 'Waiting', look: 'number message', cell: (row) => <Figure value={row.waiting} /> },
];

/** The groups that read a topic. */
export function Readers({ groups }: { groups: NamedGroup[] }): VNode {
  return (
    <Section title="Groups">
      <div class="card">
        {groups.length === 0 && <Empty>Nothing has subscribed yet.</Empty>}
        {groups.length > 0 && (
          <Table columns={COLUMNS} rows={groups} keyOf={({ group }) => group} look="fixed stacked" />
        )}
      </div>
    </Section>
  );
}

const FOREIGN_COLUMNS: Column<ForeignGroupStats & { name: string }>[] = [
  {
    title: 'Group',
    look: 'lead wide strong',
    cell: ({ name }) => (
      <span class="line" title={name}>
        {name}
      </span>
    ),
  },
  { title: 'Unacknowledged', look: 'number message', cell: (row) => <Figure value={row.pending} /> },
  { title: 'Oldest', look: 'number', cell: (row) => <Figure value={row.oldestAgeMs} format={formatDuration} /> },
  {
    title: 'Unread',
    look: 'number message',
    cell: ({ lag, isLagExact }) => (isLagExact ? <Figure value={lag} /> : `about ${number(lag)}`),
  },
];

/** Groups that other programs have made on the topic's stream. Nothing is trimmed past them. */
export function ForeignReaders({ groups }: { groups: TopicStats['foreignGroups'] }): VNode | undefined {
  const rows = Object.entries(groups).map(([name, figures]) => ({ ...figures, name }));
  if (rows.length === 0) return undefined;
  return (
    <Section title="Other programs' groups">
      <div class="card">
        <Table columns={FOREIGN_COLUMNS} rows={rows} keyOf={({ name }) => name} look="fixed stacked" />
      </div>
    </Section>
  );
}
