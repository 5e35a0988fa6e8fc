import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { formatDuration } from '../../../util/units.js';
import { rate } from '../format.js';
import { useSteadyOrder } from '../order.js';
import { linkTo, type Params, replace } from '../route.js';
import { Empty, Figure, GroupLink, Section } from './basics.js';
import { ComparedCharts } from './charts.js';
import { type NamedGroup, Status, urgencyOf } from './status.js';
import { type Column, Table } from './table.js';

const CHARTED = 4;
const SHOWN_AT_FIRST = 15;

type Sortable = Column<NamedGroup> & Required<Pick<Column<NamedGroup>, 'sortBy'>> & { title: string };

const keyOf = ({ topic, group }: NamedGroup): string => `${topic} ${group}`;

const figure = (
  title: string,
  look: string,
  pick: (row: NamedGroup) => number,
  format?: typeof formatDuration,
): Sortable => ({
  title,
  look: `number ${look}`,
  cell: (row) => <Figure value={pick(row)} format={format} />,
  sortBy: (row) => -pick(row),
});

const STATUS: Sortable = { title: 'Status', look: 'status', cell: (row) => <Status of={row} />, sortBy: urgencyOf };

const COLUMNS: Sortable[] = [
  {
    title: 'Group',
    look: 'name',
    cell: ({ topic, group }) => <GroupLink topic={topic} group={group} />,
    sortBy: keyOf,
  },
  STATUS,
  figure('Oldest', 'strong', (row) => row.oldestAgeMs, formatDuration),
  figure('Waiting', 'minor', (row) => row.waiting),
  figure('Running', 'minor', (row) => row.inFlight),
  figure('Retrying', 'minor', (row) => row.retrying),
  figure('Dead letters', 'dead', (row) => row.dead),
  figure('Discards', 'minor', (row) => row.discarded),
  figure('Handled/s', 'minor', (row) => row.rates.handled, rate),
  figure('Workers', 'minor', (row) => row.workers.length),
];

/** Whether a name contains every word that was typed, in any case. */
export const isWanted = (name: string, typed = ''): boolean =>
  typed.split(/\s+/).every((word) => name.toLowerCase().includes(word.toLowerCase()));

/** The field is left alone while it is typed in, since the URL follows it a moment later. */
const NameFilter = ({ params }: { params: Params }): VNode => (
  <input
    type="search"
    class="name-filter"
    placeholder="Filter by topic or group"
    aria-label="Filter by topic or group"
    ref={(field) => {
      if (field && field !== document.activeElement) field.value = params.name ?? '';
    }}
    onInput={(event) => replace('', { ...params, name: event.currentTarget.value })}
  />
);

/** Every group in a table, and the history of the first few. */
export function Groups({ groups, params }: { groups: NamedGroup[]; params: Params }): VNode {
  const column = COLUMNS.find(({ title }) => title === params.sort) ?? STATUS;
  const [clicks, setClicks] = useState(0);
  const onSort = ({ title }: Column<NamedGroup>): void => {
    setClicks(clicks + 1);
    replace('', { ...params, sort: title as string });
  };
  const ordered = useSteadyOrder(groups, {
    keyOf,
    sortBy: column.sortBy,
    request: `${column.title} ${clicks}`,
    trigger: groups.map((group) => `${keyOf(group)} ${urgencyOf(group)}`).join(),
  });
  const wanted = ordered.filter((group) => isWanted(keyOf(group), params.name));
  const rows = params.all ? wanted : wanted.slice(0, SHOWN_AT_FIRST);
  const nothing =
    groups.length > 0
      ? 'No group has such a name.'
      : 'Nothing has subscribed yet. Messages are kept until something does.';
  return (
    <>
      <Section title="Groups" aside={<NameFilter params={params} />}>
        <div class="card">
          {rows.length === 0 && <Empty>{nothing}</Empty>}
          {rows.length > 0 && (
            <Table columns={COLUMNS} rows={rows} keyOf={keyOf} sorting={{ column, onSort }} look="fixed" />
          )}
          {rows.length < wanted.length && (
            <a class="button more" href={linkTo('', { ...params, all: 'yes' })}>
              Show all {wanted.length} groups
            </a>
          )}
        </div>
      </Section>
      {rows.length > 0 && (
        <ComparedCharts groups={groups.filter((group) => rows.slice(0, CHARTED).includes(group))} params={params} />
      )}
    </>
  );
}
