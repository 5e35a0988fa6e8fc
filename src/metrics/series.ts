import type { ForeignGroupStats } from '../stats/foreign-groups.js';
import type { GroupStats, TopicStats } from '../stats/stats.js';
import { SECOND } from '../util/units.js';

export type Value = number | boolean | undefined;

/**
 * Metrics, each with its help text and the way to read it. A name that ends in `_total` is a counter. One that has a
 * further label reads an object, with a figure for each value of that label.
 */
export type Series<Stats> = Record<
  string,
  [help: string, read: (stats: Stats) => Value] | [help: string, read: (stats: Stats) => object, label: string]
>;

const seconds = (milliseconds: number | undefined): number | undefined => milliseconds && milliseconds / SECOND;

export const OF_GROUP: Series<GroupStats> = {
  stalled_seconds: [
    'How long the group has had work and not moved; absent while it moves',
    (g) => (g.stalled ? { [g.stalled.reason]: seconds(g.stalled.forMs) } : {}),
    'reason',
  ],
  oldest_age_seconds: ['Age of the oldest message that is waiting, running or retrying', (g) => seconds(g.oldestAgeMs)],
  waiting_messages: ['Messages that are due and not started', (g) => g.waiting],
  suspect_messages: ['Waiting messages that are suspected of crashing workers', (g) => g.suspects],
  in_flight_messages: ['Messages that are running', (g) => g.inFlight],
  retrying_messages: ['Messages waiting for their next attempt', (g) => g.retrying],
  dead_messages: ['Dead letters now stored', (g) => g.dead],
  discarded_messages: ['Discards now stored', (g) => g.discarded],
  unreviewed_messages: ['Dead letters that nobody has reviewed', (g) => g.unreviewed],
  oldest_unreviewed_seconds: ['Age of the oldest unreviewed dead letter', (g) => seconds(g.oldestUnreviewedMs)],
  handled_total: ['Messages handled', (g) => g.handled],
  retries_total: ['Failed attempts that led to a retry', (g) => g.totals.retried],
  dead_letters_total: ['Messages that became dead letters', (g) => g.totals.dead],
  discards_total: ['Messages discarded', (g) => g.totals.discarded],
  filtered_total: ["Messages that a subscription's filter passed over", (g) => g.totals.filtered],
  workers: ['Live workers', (g) => g.workers.length],
  overdue_handlers: ['Handlers that are still running after their timeout', (g) => g.overdue],
  options_differ_seconds: [
    "How long live workers' options have differed, or 0",
    (g) => seconds(g.differing?.forMs ?? 0),
  ],
  group_usage_bytes: ["Bytes that the topic stores for the group's sake", (g) => g.usage, 'kind'],
  breaker_open: ['1 while the breaker is open', (g) => g.breaker === 'open'],
  open_tenant_breakers: ['How many tenants have their own breaker open', (g) => g.openTenantBreakers],
  held_keys: ['Keys that dead letters hold, under strict order', (g) => g.heldKeys?.count ?? 0],
  paused: ['1 while the group is paused', (g) => g.paused],
  suspended: ["1 while the group's failures take too much room for it to read on", (g) => g.suspended],
};

export const OF_FOREIGN_GROUP: Series<ForeignGroupStats> = {
  foreign_lag_messages: ["Entries that another program's consumer group has yet to read", (g) => g.lag],
  foreign_pending_messages: ['Entries that such a group has read and not acknowledged', (g) => g.pending],
  foreign_oldest_age_seconds: [
    'Age of the oldest entry that such a group has not settled',
    (g) => seconds(g.oldestAgeMs),
  ],
};

export const OF_TOPIC: Series<TopicStats> = {
  published_total: ['Entries added to the topic', (t) => t.published],
  delayed_messages: ['Messages that are not due yet', (t) => t.delayed],
  topic_bytes: ['Bytes that the topic stores', (t) => t.bytes],
  topic_usage_bytes: ['Bytes that the topic stores, by kind', (t) => t.usage, 'kind'],
  topic_max_bytes: ['Bytes that the topic may store', (t) => t.maxBytes],
  topic_fullness_ratio: ['How full the fullest partition is, from 0 to 1', (t) => t.fullness],
  last_loss_timestamp_seconds: ['When data was last found missing, or 0', (t) => seconds(t.loss?.at ?? 0)],
  clock_step_seconds: ["How far the server's clock last stepped, if within a day", (t) => seconds(t.clockStep?.byMs)],
  clock_step_age_seconds: ['Time since that step', (t) => seconds(t.clockStep?.agoMs)],
  schedules: ['Schedules that the topic has', (t) => t.schedules.count],
  schedule_overdue_seconds: [
    'How long the most overdue schedule has been due, or 0',
    (t) => seconds(t.schedules.overdue?.forMs ?? 0),
  ],
  outbox_pending_rows: ['Outbox rows that are not in Redis yet', (t) => t.outbox?.pending],
  outbox_processing_rows: ['Outbox rows that some group has yet to settle', (t) => t.outbox?.processing],
  outbox_set_aside_rows: ['Outbox rows that cannot be published', (t) => t.outbox?.setAside],
  outbox_oldest_age_seconds: ['Age of the oldest pending row, as last reported', (t) => seconds(t.outbox?.oldestAgeMs)],
  outbox_report_age_seconds: ['Time since a relay last reported', (t) => seconds(t.outbox?.reportedAgoMs)],
  outbox_failing_seconds: ['How long the relay has reported an error, or 0', (t) => seconds(t.outbox?.failingMs)],
};
