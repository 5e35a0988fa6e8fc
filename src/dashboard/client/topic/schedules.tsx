import type { VNode } from 'preact';
import type { Schedule, Tick } from '../../../index.js';
import { formatDuration } from '../../../util/units.js';
import type { Page } from '../../views.js';
import { apiUrl, post, type Wire } from '../api.js';
import { FilterForm } from '../lists/filter-form.js';
import { Pager } from '../lists/pager.js';
import { PAGE_LENGTH } from '../lists/search.js';
import { useLive } from '../live.js';
import { useSteadyRows } from '../order.js';
import { ActionButton, Confirmation, PostButton } from '../parts/action.js';
import { Badge, Due, Empty, Subject, Time, type Tone } from '../parts/basics.js';
import type { Field } from '../parts/fields.js';
import { Awaited, Staleness } from '../parts/freshness.js';
import { type Column, Table } from '../parts/table.js';
import { useGet } from '../reading.js';
import type { Params } from '../route.js';
import { Published } from './published.js';

const POLL = 2000;
/** Every schedule is due for a moment at each tick, and the list is up to one poll old. */
const LATE = 10_000;

const FIELDS: Field[] = [{ name: 'schedule', label: 'Exact name' }];

type Row = Wire<Schedule> & { now: number };

const keyOf = ({ name }: Row): string => name;

function statusOf({ paused, next, now, keep, declared }: Row): [Tone, string] {
  if (paused) return ['warning', 'Paused'];
  if (next && now - Date.parse(next) > LATE) return ['critical', 'Overdue'];
  return keep || declared ? ['good', 'Active'] : ['warning', 'Not declared'];
}

const Name = ({ name, keep, tenant }: Row): VNode => (
  <>
    <strong class="line" title={name}>
      {name}
    </strong>
    <small class="line">{[keep ? 'Kept' : 'Declared in code', tenant].filter(Boolean).join(', for ')}</small>
  </>
);

const Timing = ({ cron, timeZone, everyMs = 0 }: Row): VNode => (
  <>
    <span class="line">{cron ?? `Every ${formatDuration(everyMs)}`}</span>
    <small class="line">{timeZone}</small>
  </>
);

function Buttons({ topic, name: schedule, paused, keep }: Row): VNode {
  const subject = <Subject of={{ topic, schedule }} />;
  const urlOf = (action: string): string => apiUrl(`schedules/${action}`, { topic, schedule });
  const run = async (): Promise<VNode> => <Published topic={topic} id={(await post<Tick>(urlOf('run'))).id} />;
  const runDialog = (): VNode => (
    <Confirmation title="Run this schedule now" subject={subject} confirm="Run now" mayHappenTwice onConfirm={run}>
      <p>Its message is published once more. Its ticks stay as they are.</p>
    </Confirmation>
  );
  return (
    <div class="buttons">
      <ActionButton label="Run now" dialog={runDialog} />
      {paused ? (
        <PostButton label="Resume" look="primary" title="Resume this schedule" subject={subject} url={urlOf('resume')}>
          It goes on with its next tick. Those that passed during the pause are not published.
        </PostButton>
      ) : (
        <PostButton label="Pause" title="Pause this schedule" subject={subject} url={urlOf('pause')}>
          It publishes nothing until it is resumed, also after a deploy.
        </PostButton>
      )}
      <PostButton label="Delete" title="Delete this schedule" subject={subject} url={urlOf('delete')} isDangerous>
        It stops for every process. {!keep && 'It comes back when a process that still declares it next starts.'}
      </PostButton>
    </div>
  );
}

const COLUMNS: Column<Row>[] = [
  { title: 'Schedule', look: 'lead wide', cell: Name },
  { title: 'Status', look: 'time', cell: (row) => <Badge tone={statusOf(row)[0]}>{statusOf(row)[1]}</Badge> },
  { title: 'When', look: 'timing', cell: Timing },
  { title: 'Last tick', look: 'message', cell: ({ last }) => (last ? <Time at={last} /> : 'None yet') },
  { title: 'Next tick', look: 'message', cell: ({ next, now }) => next && <Due at={next} now={now} /> },
  { title: '', look: 'row-actions', cell: Buttons },
];

function ScheduleTable({ schedules }: { schedules: Wire<Schedule>[] }): VNode {
  const { at: now } = useLive();
  const rows = useSteadyRows(
    schedules.map((schedule) => ({ ...schedule, now })),
    keyOf,
  );
  if (rows.length === 0) return <Empty>The topic has no schedule.</Empty>;
  return <Table columns={COLUMNS} rows={rows} keyOf={keyOf} look="fixed stacked" />;
}

export function Schedules({ params: given }: { params: Params }): VNode {
  const params: Params = { ...given, tab: 'schedules' };
  const { topic, schedule, cursor } = params;
  const url = apiUrl('schedules', { topic, schedule, cursor, limit: `${PAGE_LENGTH}` });
  const page = useGet<Page<Schedule>>(url, { every: POLL, revision: useLive().revision });
  return (
    <div class="card list">
      <FilterForm fields={FIELDS} params={params} onSame={page.refresh} />
      <div class="toolbar">
        <strong>By name</strong>
        {page.value && <Staleness of={page} />}
      </div>
      {page.value ? <ScheduleTable schedules={page.value.rows} /> : <Awaited {...page} />}
      <Pager params={params} next={page.value?.next} labels={['First', 'Next']} />
    </div>
  );
}
