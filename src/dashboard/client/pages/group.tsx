import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { AlertKind, WorkerStats } from '../../../index.js';
import { describeUsage } from '../../../stats/usage.js';
import { counted, formatDuration, formatSize } from '../../../util/units.js';
import { number, rate } from '../format.js';
import { Letters } from '../letters/letters.js';
import { type Tab, Tabs } from '../lists/tabs.js';
import { Blockers } from '../live/blockers.js';
import { Messages } from '../live/messages.js';
import { PauseButton } from '../live/pause.js';
import { Tenants } from '../live/tenants.js';
import { useLive } from '../live.js';
import { Alerts } from '../parts/alerts.js';
import { Empty, Facts, Figure, GroupName } from '../parts/basics.js';
import { GroupCharts } from '../parts/charts.js';
import { groupsOf, isBehind, type NamedGroup, Status } from '../parts/status.js';
import { Steady } from '../parts/steady.js';
import { type Column, Table } from '../parts/table.js';
import { linkTo, type Params } from '../route.js';

const WORKER_COLUMNS: Column<WorkerStats>[] = [
  { title: 'Host', look: 'fill', cell: (row) => row.host },
  { title: 'Worker', look: 'mono muted minor', cell: (row) => row.id },
  { title: 'Process', look: 'number', cell: (row) => row.pid },
  { title: 'Running', look: 'number', cell: (row) => <Figure value={row.holding} /> },
  { title: 'Past timeout', look: 'number minor', cell: (row) => <Figure value={row.overdue} /> },
  { title: 'Concurrency', look: 'number minor', cell: (row) => number(row.concurrency) },
  { title: 'Last heard', look: 'number', cell: (row) => `${formatDuration(row.silentMs)} ago` },
];

const Workers = ({ workers }: { workers: WorkerStats[] }): VNode => (
  <div class="card">
    {workers.length > 0 ? <Table columns={WORKER_COLUMNS} rows={workers} /> : <Empty>No worker is alive.</Empty>}
  </div>
);

/** Sentences that explain the figures. What a firing alert already says is left out. */
function notesOf({
  stalled,
  blocker,
  retryError,
  suspects,
  overdue,
  onDeadPending,
  differing,
  alerts,
}: NamedGroup): string[] {
  const isFiring = (kind: AlertKind): boolean => alerts.some((alert) => alert.kind === kind);
  // A blocker's error is shown beside its key.
  const hasError = blocker?.error || stalled?.reason === 'retrying' || stalled?.reason === 'breaker-open';
  return [
    stalled &&
      !isFiring('stalled') &&
      `The group has not moved for ${formatDuration(stalled.forMs)}. ${stalled.detail}`,
    retryError && !hasError && `Messages are retrying. The last error was ${retryError}`,
    suspects > 0 &&
      stalled?.reason !== 'suspects' &&
      `The group has ${counted(suspects, 'message')} suspected of crashing workers.`,
    overdue > 0 && `The group has ${counted(overdue, 'handler')} still running after the timeout.`,
    onDeadPending > 0 && `The group's onDead has not finished for ${counted(onDeadPending, 'dead letter')}.`,
    differing &&
      !isFiring('options-differ') &&
      `The group's workers have different options: ${differing.options.join(', ')}.`,
  ].filter((note) => typeof note === 'string');
}

function Title({ of }: { of: NamedGroup }): VNode {
  const { topic, group } = of;
  return (
    <header class="title">
      <h1>
        <GroupName topic={topic} group={group} />
      </h1>
      <span class="status">
        <Status of={of} />
      </span>
      <div class="buttons">
        <a class="button" href={linkTo('topic', { topic })}>
          Topic
        </a>
        <a class="button" href={linkTo('record', { topic, group })}>
          Past actions
        </a>
        <PauseButton target={{ topic, group }} isPaused={of.paused} />
      </div>
    </header>
  );
}

/** There is always a line here, so that the first note or alert has room. */
function Condition({ of }: { of: NamedGroup }): VNode {
  const notes = notesOf(of);
  return (
    <Steady>
      {(of.alerts.length > 0 || notes.length === 0) && <Alerts alerts={of.alerts} linked={false} />}
      {notes.map((note) => (
        <p class="card note">{note}</p>
      ))}
    </Steady>
  );
}

function Lists({ stats, params }: { stats: NamedGroup; params: Params }): VNode {
  const { waiting, inFlight, retrying, dead, discarded, workers } = stats;
  // It is chosen once, so that the list does not change under its reader.
  const [first] = useState(dead === 0 && isBehind(stats) ? 'messages' : 'dead');
  const tabs: Record<string, Tab> = {
    dead: ['Dead letters', dead, <Letters key="dead" kind="dead" stats={stats} params={params} />],
    discarded: ['Discards', discarded, <Letters key="discarded" kind="discarded" stats={stats} params={params} />],
    messages: ['Messages', waiting + inFlight + retrying, <Messages params={params} />],
    tenants: ['Tenants', undefined, <Tenants of={stats} params={params} />],
    workers: ['Workers', workers.length, <Workers workers={workers} />],
  };
  return <Tabs tabs={tabs} first={first} params={params} />;
}

export function GroupPage({ params }: { params: Params }): VNode {
  const { topic = '', group = '' } = params;
  const live = useLive();
  const stats = groupsOf(live).find((one) => one.topic === topic && one.group === group);
  const unreadable = live.alerts.filter((alert) => alert.kind === 'topic-unreadable' && alert.topic === topic);
  if (unreadable.length > 0) return <Alerts alerts={unreadable} linked={false} />;
  if (!stats) return <Empty>{`The topic “${topic}” has no group “${group}”.`}</Empty>;

  const facts = {
    Oldest: <Figure value={stats.oldestAgeMs} format={formatDuration} />,
    Waiting: <Figure value={stats.waiting} />,
    Blocked: <Figure value={stats.blocked} />,
    Running: <Figure value={stats.inFlight} />,
    Retrying: <Figure value={stats.retrying} />,
    Unreviewed: <Figure value={stats.unreviewed} />,
    'Handled/s': <Figure value={stats.rates.handled} format={rate} />,
    ...(stats.totals.filtered > 0 && { Filtered: <Figure value={stats.totals.filtered} /> }),
    Storage: (
      <>
        <Figure value={stats.bytes} format={formatSize} />
        <small class="muted">{describeUsage(stats.usage)}</small>
      </>
    ),
  };
  return (
    <>
      <Title of={stats} />
      <Blockers of={stats} />
      <Condition of={stats} />
      <Facts facts={facts} />
      <GroupCharts of={stats} params={params} />
      <Lists stats={stats} params={params} />
    </>
  );
}
