import type { VNode } from 'preact';
import type { HistoryPoint } from '../../../index.js';
import { apiUrl, get } from '../api.js';
import { type Reading, useReading } from '../reading.js';
import { linkTo, type Params } from '../route.js';
import { Section } from './basics.js';
import { Chart, type Line } from './chart.js';
import { Staleness } from './freshness.js';
import type { NamedGroup } from './status.js';

const POLL = 2500;
const MINUTES = ['5', '15', '60'];
/** A history that ends longer ago than this is not joined to the present. */
const LONGEST_JOIN = 10_000;

type Pick = (point: HistoryPoint) => number;

function lineOf(label: string, color: string, points: HistoryPoint[], pick: Pick): Line {
  const samples = points.flatMap((point, index): [number, number | null][] => {
    const sample: [number, number] = [point.at, pick(point)];
    return point.afterGap && index > 0 ? [[point.at - 1, null], sample] : [sample];
  });
  return { label, color, times: samples.map(([at]) => at), values: samples.map(([, value]) => value) };
}

/** It ends with the figures that the rest of the page shows, so that the two never disagree. */
function upToNow(history: HistoryPoint[] = [], now: NamedGroup): HistoryPoint[] {
  const isJoined = now.at - (history.at(-1)?.at ?? 0) < LONGEST_JOIN;
  return [...history.filter(({ at }) => at < now.at), isJoined ? now : { ...now, afterGap: true }];
}

function useHistories(groups: NamedGroup[]): Reading<HistoryPoint[][]> {
  const urls = groups.map(({ topic, group }) => apiUrl('history', { topic, group }));
  const load = (signal: AbortSignal) => Promise.all(urls.map((url) => get<HistoryPoint[]>(url, signal)));
  return useReading(urls.join(), load, { every: POLL });
}

interface PanelProps {
  page: string;
  params: Params;
  groups: NamedGroup[];
  charts(histories: HistoryPoint[][], span: number): VNode[];
}

function Panel({ page, params, groups, charts }: PanelProps): VNode {
  const histories = useHistories(groups);
  const points = groups.map((group, index) => upToNow(histories.value?.[index], group));
  const chosen = MINUTES.find((minutes) => minutes === params.minutes) ?? '15';
  const spans = (
    <nav class="segments" aria-label="Time span">
      {MINUTES.map((minutes) => (
        <a href={linkTo(page, { ...params, minutes })} aria-current={minutes === chosen}>
          {minutes} min
        </a>
      ))}
    </nav>
  );
  return (
    <Section title="History" aside={[<Staleness of={histories} />, spans]}>
      <div class={page === 'group' ? 'charts' : 'charts compared'}>{charts(points, Number(chosen) * 60_000)}</div>
    </Section>
  );
}

/** A few groups side by side. */
export function ComparedCharts({ groups, params }: { groups: NamedGroup[]; params: Params }): VNode {
  const distinct = new Set(groups.map(({ group }) => group)).size === groups.length;
  const charts: PanelProps['charts'] = (histories, span) => {
    const lines = (pick: Pick): Line[] =>
      groups.map(({ topic, group }, index) =>
        lineOf(distinct ? group : `${group} of ${topic}`, `series-${index}`, histories[index] ?? [], pick),
      );
    return [
      <Chart title="Oldest age" unit="age" span={span} lines={lines((point) => point.oldestAgeMs)} />,
      <Chart title="Handled per second" unit="rate" span={span} lines={lines((point) => point.rates.handled)} />,
      <Chart title="Dead letters" unit="count" span={span} lines={lines((point) => point.dead)} />,
    ];
  };
  return <Panel page="" params={params} groups={groups} charts={charts} />;
}

export function GroupCharts({ of, params }: { of: NamedGroup; params: Params }): VNode {
  const charts: PanelProps['charts'] = ([points = []], span) => {
    const ages = [lineOf('Oldest', 'series-0', points, (point) => point.oldestAgeMs)];
    const backlog = [
      lineOf('Waiting', 'series-0', points, (point) => point.waiting),
      lineOf('Retrying', 'series-1', points, (point) => point.retrying),
      lineOf('Dead letters', 'critical', points, (point) => point.dead),
    ];
    const outcomes = [
      lineOf('Handled', 'series-2', points, ({ rates }) => rates.handled),
      lineOf('Retried', 'series-1', points, ({ rates }) => rates.retried),
      lineOf('Dead', 'critical', points, ({ rates }) => rates.dead),
      lineOf('Discarded', 'series-3', points, ({ rates }) => rates.discarded),
    ];
    return [
      <Chart title="Oldest age" unit="age" span={span} lines={ages} />,
      <Chart title="Messages" unit="count" span={span} lines={backlog} />,
      <Chart title="Outcomes per second" unit="rate" span={span} lines={outcomes} />,
    ];
  };
  return <Panel page="group" params={params} groups={[of]} charts={charts} />;
}
