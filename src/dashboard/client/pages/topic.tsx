import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { TopicStats } from '../../../index.js';
import { describeUsage } from '../../../stats/usage.js';
import { formatSize } from '../../../util/units.js';
import { type Tab, Tabs } from '../lists/tabs.js';
import { useLive } from '../live.js';
import { Alerts } from '../parts/alerts.js';
import { Empty, Facts, Figure } from '../parts/basics.js';
import { groupsOf } from '../parts/status.js';
import { Steady } from '../parts/steady.js';
import { linkTo, type Params } from '../route.js';
import { Delayed } from '../topic/delayed.js';
import { Erase } from '../topic/erase.js';
import { outboxOf } from '../topic/outbox.js';
import { PublishButton } from '../topic/publish.js';
import { ForeignReaders, Readers } from '../topic/readers.js';
import { Schedules } from '../topic/schedules.js';

function Lists({ stats: { topic, delayed, schedules }, params }: { stats: TopicStats; params: Params }): VNode {
  // It is chosen once, so that the list does not change under its reader.
  const [first] = useState(delayed === 0 && schedules.count > 0 ? 'schedules' : 'delayed');
  const { readOnly } = useLive();
  const tabs: Record<string, Tab> = {
    delayed: ['Delayed', delayed, <Delayed params={params} />],
    schedules: ['Schedules', schedules.count, <Schedules params={params} />],
  };
  if (!readOnly) tabs.erase = ['Erase', undefined, <Erase topic={topic} />];
  return <Tabs tabs={tabs} first={first} params={params} />;
}

export function TopicPage({ params: { topic = '', ...view } }: { params: Params }): VNode {
  const live = useLive();
  const stats = live.topics.find((one) => one.topic === topic);
  const alerts = live.alerts.filter((alert) => alert.topic === topic && !alert.group);
  if (!stats && alerts.length > 0) return <Alerts alerts={alerts} linked={false} />;
  if (!stats) return <Empty>{`There is no topic “${topic}”.`}</Empty>;

  const facts = {
    Published: <Figure value={stats.published} />,
    Entries: <Figure value={stats.entries} />,
    Partitions: stats.partitions,
    ...(stats.outbox && { Outbox: outboxOf(stats) }),
    Storage: (
      <>
        {formatSize(stats.bytes)} <span class="muted">of {formatSize(stats.maxBytes)}</span>
        <small class="muted">{describeUsage(stats.usage)}</small>
      </>
    ),
  };
  return (
    <>
      <header class="title">
        <h1>{topic}</h1>
        <div class="buttons">
          <a class="button" href={linkTo('record', { topic })}>
            Past actions
          </a>
          <PublishButton topic={topic} />
        </div>
      </header>
      <Steady>{alerts.length > 0 && <Alerts alerts={alerts} linked={false} />}</Steady>
      <Facts facts={facts} />
      <Steady>
        <Readers groups={groupsOf(live).filter((group) => group.topic === topic)} />
        <ForeignReaders groups={stats.foreignGroups} />
      </Steady>
      <Lists stats={stats} params={{ ...view, topic, group: undefined }} />
    </>
  );
}
