import type { VNode } from 'preact';
import type { TopicStats } from '../../../index.js';
import { describeUsage } from '../../../stats/usage.js';
import { formatSize } from '../../../util/units.js';
import { useLive } from '../live.js';
import { Alerts } from '../parts/alerts.js';
import { Empty, Figure, Section, TopicLink } from '../parts/basics.js';
import { Groups, isWanted } from '../parts/groups.js';
import { groupsOf } from '../parts/status.js';
import { Steady } from '../parts/steady.js';
import { type Column, Table } from '../parts/table.js';
import type { Params } from '../route.js';
import { outboxOf } from '../topic/outbox.js';

const Storage = ({ bytes, usage, maxBytes, fullness }: TopicStats): VNode => (
  <span title={describeUsage(usage)}>
    {formatSize(bytes)} <span class="muted">of {formatSize(maxBytes)}</span>
    <progress class="gauge" value={fullness} aria-label="Fullness" />
  </span>
);

const TOPIC_COLUMNS: Column<TopicStats>[] = [
  { title: 'Topic', look: 'name strong', cell: (row) => <TopicLink topic={row.topic} /> },
  { title: 'Outbox', look: 'number minor', cell: outboxOf, isOptional: true },
  { title: 'Published', look: 'number minor', cell: (row) => <Figure value={row.published} /> },
  { title: 'Delayed', look: 'number minor', cell: (row) => <Figure value={row.delayed} /> },
  { title: 'Schedules', look: 'number minor', cell: (row) => <Figure value={row.schedules.count} /> },
  { title: 'Partitions', look: 'number minor', cell: (row) => row.partitions },
  { title: 'Storage', look: 'number', cell: Storage },
];

const Welcome = (): VNode => (
  <div class="welcome">
    <h1>No topics yet</h1>
    <p class="muted">A topic appears here as soon as something publishes or subscribes to it. To try it:</p>
    <pre class="card">{`echo '{"cents": 500}' | npx ackline publish orders`}</pre>
    <p class="muted">If you expected some, check the Redis URL and the prefix.</p>
  </div>
);

export function OverviewPage({ params }: { params: Params }): VNode {
  const live = useLive();
  const { alerts, topics } = live;
  if (topics.length + alerts.length === 0) return <Welcome />;

  const groups = groupsOf(live);
  const having = new Set(
    groups.flatMap(({ topic, group }) => (isWanted(`${topic} ${group}`, params.name) ? topic : [])),
  );
  const wanted = topics.filter(({ topic }) => having.has(topic) || isWanted(topic, params.name));
  return (
    <>
      <h1 class="unseen">Overview</h1>
      <Section title="Alerts" aside={alerts.length > 0 && <span class="muted">{alerts.length} firing</span>}>
        <Steady>
          <Alerts alerts={alerts} linked />
        </Steady>
      </Section>
      <Groups groups={groups} params={params} />
      <Section title="Topics">
        <div class="card">
          {wanted.length > 0 ? <Table columns={TOPIC_COLUMNS} rows={wanted} /> : <Empty>No topic to show.</Empty>}
        </div>
      </Section>
    </>
  );
}
