import { describeStep } from '../stats/clock-step.js';
import type { TopicStats } from '../stats/stats.js';
import type { Findings } from '../stats/survey.js';
import { counted, DAY } from '../util/units.js';
import type { Alert } from './alert.js';
import { ackline, FOREIGN_GROUP_RULES, GROUP_RULES, type Rule, TOPIC_RULES, UNREADABLE_RULES } from './rules.js';
import { scopeOf, type View } from './store.js';
import { thresholdsOf } from './thresholds.js';

export const DATA_LOSS = 'data-loss';
const WEBHOOK_FAILING = 'webhook-failing';

/** A firing alert resolves only below this share of its threshold, so that a measure at the edge does not flap. */
const RESOLVES_BELOW = 0.95;
const TOPICS_NAMED = 5;
/** History alone may take a server to 80% of its `maxmemory`, and publishers wait from 90% on. */
const FULLEST_SERVER = 0.85;

/** The alerts that are stored as firing, but are not among `alerts`. */
export function noLongerFound(alerts: Alert[], view: View): Alert[] {
  const ids = new Set(alerts.map(({ id }) => id));
  return Object.entries(view.alerts).flatMap(([id, json]) => (ids.has(id) ? [] : JSON.parse(json)));
}

/** An alert goes on firing while a topic that it may be about cannot be read. */
export function mayStillFire(alert: Alert, { unreadable }: Findings): boolean {
  return alert.kind !== WEBHOOK_FAILING && unreadable.some(({ topic }) => topic === (alert.topic ?? topic));
}

export const byUrgency = (a: Alert, b: Alert): number => a.severity.localeCompare(b.severity) || a.since - b.since;

function sinceOf(view: View, id: string): number | undefined {
  const json = view.alerts[id];
  return json === undefined ? undefined : JSON.parse(json).since;
}

function apply<Subject>(rules: Rule<Subject>[], subject: Subject, view: View, topic: string, group?: string): Alert[] {
  const thresholds = thresholdsOf(view, topic, group);
  return rules.flatMap(({ kind, severity, threshold, measure, advise }) => {
    const id = `${kind}|${scopeOf(topic, group)}`;
    const since = sinceOf(view, id);
    const limit = threshold ? thresholds[threshold] : 1;
    if (limit === false || measure(subject) < limit * (since ? RESOLVES_BELOW : 1)) return [];
    return { id, kind, severity, topic, ...(group && { group }), ...advise(subject), since: since ?? view.now };
  });
}

/** One alert, since whatever loses data usually strikes every topic. */
function dataLoss(topics: TopicStats[], view: View): Alert[] {
  const isRecent = (at: number, topic?: string): boolean => {
    const lasts = thresholdsOf(view, topic).dataLoss;
    return lasts !== false && view.now - at < lasts;
  };
  const affected = topics.filter(({ topic, loss }) => loss && isRecent(loss.at, topic)).map(({ topic }) => topic);
  // If the monitor lost its own state and no topic reports a loss, whole topics may be gone that no process remembers.
  const isTopicUnknown = isRecent(view.lossAt) && topics.every(({ loss }) => !loss || loss.at < view.lossAt - 60_000);
  if (affected.length === 0 && !isTopicUnknown) return [];

  const others = affected.length > TOPICS_NAMED ? ` and ${counted(affected.length - TOPICS_NAMED, 'other topic')}` : '';
  return [
    {
      id: DATA_LOSS,
      kind: DATA_LOSS,
      severity: 'critical',
      summary: `Redis lost data${affected.length > 0 ? ` of ${affected.slice(0, TOPICS_NAMED).join(', ')}${others}` : ''}.`,
      action:
        'Find out whether it restarted empty, failed over, or was flushed or trimmed by another client. ' +
        'A relay republishes what came through the outbox; anything else must be published again.',
      command: ackline('doctor'),
      since: sinceOf(view, DATA_LOSS) ?? view.now,
    },
  ];
}

/** One alert, since a server's clock is that of every topic on it. */
function clockStepped(topics: TopicStats[], view: View): Alert[] {
  const id = 'clock-stepped';
  const [step] = topics.flatMap(({ topic, clockStep }) => {
    const lasts = thresholdsOf(view, topic).clockStep;
    return clockStep && lasts !== false && clockStep.agoMs < lasts ? clockStep : [];
  });
  if (!step) return [];
  return [
    {
      id,
      kind: id,
      severity: 'warning',
      summary: describeStep(step),
      action:
        "Check the server's time service, and whether its machine was paused. Leases and retries go on as before, " +
        'but delayed messages fall due by the new time.' +
        (Math.abs(step.byMs) > DAY ? " Each schedule's next tick is computed anew from that time." : ''),
      command: ackline('doctor'),
      since: sinceOf(view, id) ?? view.now,
    },
  ];
}

function serverFull(serverFullness: number, view: View): Alert[] {
  const id = 'server-full';
  const since = sinceOf(view, id);
  const { fullness } = thresholdsOf(view);
  if (fullness === false || serverFullness < FULLEST_SERVER * (since ? RESOLVES_BELOW : 1)) return [];
  return [
    {
      id,
      kind: id,
      severity: 'critical',
      summary: `Redis uses or reserves ${Math.round(serverFullness * 100)}% of its maxmemory. At 90%, publishers wait and then fail.`,
      action: 'Raise maxmemory, drain the groups that are behind, or clear dead letters.',
      command: ackline('doctor'),
      since: since ?? view.now,
    },
  ];
}

/** One alert for each webhook that keeps failing, and that some process still posts to. */
export function failingWebhooks(view: View): Alert[] {
  return Object.entries(view.failingSinks).map(([sink, json]) => {
    const id = `${WEBHOOK_FAILING}|${sink}`;
    const { receiver, problem }: { receiver: string; problem: string } = JSON.parse(json);
    return {
      id,
      kind: WEBHOOK_FAILING,
      severity: 'warning',
      summary: `Alerts do not reach ${receiver}. ${problem}.`,
      action: 'Fix the receiver, or restart the processes that have its URL with one that works.',
      command: ackline('check'),
      since: sinceOf(view, id) ?? view.now,
    };
  });
}

/** The alerts that these figures call for: critical ones first, and then the oldest. */
export function evaluate({ topics, unreadable, serverFullness }: Findings, view: View): Alert[] {
  const ofTopics = topics.flatMap((stats) => {
    const { topic } = stats;
    const ofGroups = Object.entries(stats.groups).flatMap(([group, figures]) =>
      apply(GROUP_RULES, { ...figures, topic, group }, view, topic, group),
    );
    // Thresholds can be set for such a group by its name, but no command takes it as the alert's `group`.
    const ofForeignGroups = Object.entries(stats.foreignGroups)
      .flatMap(([name, figures]) => apply(FOREIGN_GROUP_RULES, { ...figures, topic, name }, view, topic, name))
      .map(({ group: _, ...alert }) => alert);
    return [...apply(TOPIC_RULES, stats, view, topic), ...ofGroups, ...ofForeignGroups];
  });
  const ofUnreadable = unreadable.flatMap((failure) => apply(UNREADABLE_RULES, failure, view, failure.topic));
  const ofServers = [...dataLoss(topics, view), ...serverFull(serverFullness, view), ...clockStepped(topics, view)];
  return [...ofServers, ...ofUnreadable, ...ofTopics, ...failingWebhooks(view)].sort(byUrgency);
}
