import type { VNode } from 'preact';
import type { Action } from '../../../index.js';
import { apiUrl, type Wire } from '../api.js';
import { describeDetails, nameOf } from '../details.js';
import { number } from '../format.js';
import { Badge, Empty, GroupLink, GroupName, Time, type Tone, TopicLink } from '../parts/basics.js';
import { Awaited, Staleness } from '../parts/freshness.js';
import { UnfinishedJobs } from '../parts/jobs.js';
import { type Column, Table } from '../parts/table.js';
import { useGet } from '../reading.js';
import type { Params } from '../route.js';

const POLL = 3000;

const OUTCOMES: Record<Action['outcome'], [Tone, string]> = {
  started: ['plain', 'Running'],
  done: ['good', 'Done'],
  cancelled: ['warning', 'Cancelled'],
  failed: ['critical', 'Failed'],
  interrupted: ['critical', 'Interrupted'],
};

const COLUMNS: Column<Wire<Action>>[] = [
  { title: 'Time', cell: ({ at }) => <Time at={at} /> },
  { title: 'Action', look: 'strong', cell: nameOf },
  {
    title: 'On',
    look: 'name',
    cell: ({ topic, group }) =>
      group ? <GroupLink topic={topic} group={group} /> : topic ? <TopicLink topic={topic} /> : 'Every topic',
  },
  { title: 'Messages', look: 'number', cell: ({ count }) => count !== undefined && number(count) },
  { title: 'Outcome', cell: ({ outcome }) => <Badge tone={OUTCOMES[outcome][0]}>{OUTCOMES[outcome][1]}</Badge> },
  { title: 'By', look: 'short', cell: ({ by }) => by },
  { title: 'Details', look: 'prose muted', cell: describeDetails },
];

export function RecordPage({ params: { topic, group } }: { params: Params }): VNode {
  const actions = useGet<Action[]>(apiUrl('actions', { topic, group }), { every: POLL });
  return (
    <>
      <header class="title">
        <h1>
          Actions {topic && 'on'} {group ? <GroupName topic={topic} group={group} /> : topic}
        </h1>
        <span class="muted">From the dashboard, the command line and code. Newest first.</span>
        <Staleness of={actions} />
      </header>
      <UnfinishedJobs />
      <div class="card">
        {!actions.value && <Awaited {...actions} />}
        {actions.value?.length === 0 && <Empty>Nobody has changed anything yet.</Empty>}
        {!!actions.value?.length && <Table columns={COLUMNS} rows={actions.value} />}
      </div>
    </>
  );
}
