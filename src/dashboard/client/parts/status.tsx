import type { VNode } from 'preact';
import type { Alert, AlertKind, GroupStats } from '../../../index.js';
import type { Health } from '../../views.js';
import { Badge, type Tone } from './basics.js';

/** A group as the pages show it. */
export interface NamedGroup extends GroupStats {
  topic: string;
  group: string;
  /** When it was read. */
  at: number;
  /** Critical ones first. */
  alerts: Alert[];
}

export const groupsOf = ({ topics, alerts }: Health): NamedGroup[] =>
  topics.flatMap(({ topic, at, groups }) => {
    const ofTopic = alerts.filter((alert) => alert.topic === topic);
    return Object.entries(groups).map(([group, stats]) => ({
      ...stats,
      topic,
      group,
      at,
      alerts: ofTopic.filter((alert) => alert.group === group),
    }));
  });

type Reason = NonNullable<GroupStats['stalled']>['reason'];

/** Labels for the reasons that are ordinary waits. Any other reason shows as "Stalled". */
const WAITS: Partial<Record<Reason, string>> = {
  busy: 'Busy',
  retrying: 'Retrying',
  'rate-limit': 'Rate limited',
  ordering: 'Ordering',
  suspects: 'Suspects',
  'worker-silent': 'Worker silent',
  'tenants-held': 'Tenants waiting',
  'keys-held': 'Key held',
  'keys-paused': 'Key paused',
  'other-consumer': 'Taking over',
};

const ALERT_LABELS: Partial<Record<AlertKind, string>> = {
  'oldest-age': 'Behind',
  'dead-letter-rate': 'Failing',
  'discard-rate': 'Discarding',
  unreviewed: 'Unreviewed',
  'key-held': 'Key held',
  'options-differ': 'Options differ',
};

const NOTABLE_AGE = 60_000;
const URGENCY: Tone[] = ['critical', 'warning', 'plain', 'good'];

/** It has stopped, or its oldest message is old enough to mention. */
export const isBehind = ({ stalled, oldestAgeMs, alerts }: NamedGroup): boolean =>
  stalled !== null || oldestAgeMs >= NOTABLE_AGE || alerts.some(({ kind }) => kind === 'oldest-age');

/** Most runs fail, and those failures are still there. No alert fires while they only lead to retries. */
const isFailing = ({ rates, retrying, recent }: GroupStats): boolean =>
  retrying + recent.dead > 0 && rates.retried + rates.dead > rates.handled;

function statusOf(stats: NamedGroup): [Tone, string] {
  const [alert] = stats.alerts;
  const tone = alert?.severity ?? 'warning';
  if (stats.paused) return [tone, 'Paused'];
  if (stats.suspended) return [tone, 'Suspended'];
  if (stats.breaker === 'open') return [tone, 'Breaker open'];
  if (stats.workers.length === 0) return [alert?.severity ?? 'plain', 'No worker'];
  const wait = stats.stalled && WAITS[stats.stalled.reason];
  if (stats.stalled && !wait) return [tone, 'Stalled'];
  if (isFailing(stats)) return [tone, 'Failing'];
  if (alert) return [tone, ALERT_LABELS[alert.kind] ?? 'Needs attention'];
  if (stats.retrying > 0 && stats.rates.handled === 0) return ['warning', 'Retrying'];
  if (stats.openTenantBreakers > 0) return ['warning', 'Tenant failing'];
  if (stats.pausedKeys > 0) return ['plain', 'Key paused'];
  if (stats.tenants.some(({ heldBy }) => heldBy === 'paused')) return ['plain', 'Tenant paused'];
  if (wait) return ['plain', wait];
  if (stats.oldestAgeMs >= NOTABLE_AGE) return ['plain', 'Behind'];
  return stats.unreviewed > 0 ? ['plain', 'Unreviewed'] : ['good', 'Healthy'];
}

/** Lowest for the group that most needs a person. One that someone paused comes first, or it might be forgotten. */
export const urgencyOf = (stats: NamedGroup): number => (stats.paused ? -1 : URGENCY.indexOf(statusOf(stats)[0]));

export function Status({ of }: { of: NamedGroup }): VNode {
  const [tone, label] = statusOf(of);
  return <Badge tone={tone}>{label}</Badge>;
}
