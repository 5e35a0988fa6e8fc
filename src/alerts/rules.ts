import { describeBlocker } from '../stats/blockers.js';
import { RECENT } from '../stats/figures.js';
import type { ForeignGroupStats } from '../stats/foreign-groups.js';
import { describeOverdue, type Overdue } from '../stats/schedule-report.js';
import { describeHeldKeys, type Stall, type StallReason } from '../stats/stall.js';
import type { GroupStats, TopicStats } from '../stats/stats.js';
import type { Findings } from '../stats/survey.js';
import { describeHold, quoted } from '../stats/tenants.js';
import { shorten } from '../util/shorten.js';
import { counted, formatDuration, formatSize } from '../util/units.js';
import type { Alert, AlertKind } from './alert.js';
import type { Thresholds } from './thresholds.js';

type Advice = Pick<Alert, 'summary' | 'action' | 'command'>;

/** An alert fires while its measure is at its threshold or above. With no threshold, a measure of 1 fires it. */
export interface Rule<Subject> {
  kind: AlertKind;
  severity: Alert['severity'];
  threshold?: keyof Thresholds;
  measure(subject: Subject): number;
  advise(subject: Subject): Advice & { severity?: Alert['severity'] };
}

export type NamedGroup = GroupStats & { topic: string; group: string };

/** A name holds nothing that a shell would read, but it may look like an option. */
export function ackline(command: string, ...names: string[]): string {
  return ['ackline', command, ...(names.some((name) => name.startsWith('-')) ? ['--'] : []), ...names].join(' ');
}

/** `list` is the default, unless the topic would be read as another subcommand or follows `--`. */
function listLetters(kind: 'dead' | 'discarded', { topic, group }: NamedGroup): string {
  const isPlain =
    !/^(list|show|export|redrive|correct|review|purge|help)$/.test(topic) && !`${topic[0]}${group[0]}`.includes('-');
  return ackline(isPlain ? kind : `${kind} list`, topic, group);
}

const nameOf = ({ topic, group }: NamedGroup): string => `Group ${group} of ${topic}`;
const backlogOf = (group: GroupStats): number => group.waiting + group.inFlight + group.retrying;
const shortened = (error: string): string => shorten(error, 300);
const LATELY = `in the last ${formatDuration(RECENT)}`;

/** What to do for each reason that raises a `stalled` alert. The others have an alert of their own, or are by design. */
const TO_UNSTALL: Partial<Record<StallReason, string>> = {
  'stuck-slots': 'Find out what those handlers wait for. A lower timeout on the subscription frees their slots sooner.',
  'downstream-full':
    'The reserve for handlers is used up too. Drain the group that takes the most room in that topic, or raise its maxBytes.',
  'cannot-fetch': 'Fix what the workers report. They then resume by themselves.',
  'reap-failing': 'Fix what the error names. The messages then run again by themselves.',
  'clock-stepped': "Restart the group's workers, and find out what moved the server's clock.",
  unknown: "Read the workers' logs, and restart them. If that does not help, report it as a fault in Ackline.",
};

function stalledAdvice(group: NamedGroup): ReturnType<Rule<NamedGroup>['advise']> {
  const { reason, detail } = group.stalled as Stall;
  return {
    summary: `${nameOf(group)} is stalled. ${detail}`,
    action: TO_UNSTALL[reason] as string,
    command: ackline('stats', group.topic),
    // Until a group has handled something, nobody knows how long its jobs take.
    ...(reason === 'stuck-slots' && group.handled === 0 && { severity: 'warning' }),
  };
}

function toSpeedUp(stats: NamedGroup): Omit<Advice, 'summary'> {
  const { topic, group, paused, workers, retrying, waiting, blocked, tenants, heldKeys, blocker } = stats;
  if (paused)
    return { action: 'The group is paused. Resume it when it is safe to.', command: ackline('resume', topic, group) };
  const command = ackline('stats', topic);
  if (workers.length === 0) return { action: 'The group has no live worker. Start one.', command };
  const hold = tenants[0] && describeHold(tenants[0]);
  if (hold) return { action: `${hold} Resume the tenant, raise its limit or bring back what it depends on.`, command };
  if (heldKeys)
    return { action: 'Dead letters hold keys. Redrive or purge them.', command: listLetters('dead', stats) };
  const showBlockers = ackline('blockers', topic, group);
  if (blocker?.paused) return { action: 'A key is paused. Resume it when it is safe to.', command: showBlockers };
  if (retrying > 0) {
    const action = 'Messages are retrying. Fix the error that they fail with, and then retry them now or skip them.';
    return { action, command: showBlockers };
  }
  if (waiting === blocked) {
    return { action: "A handler is slow or hangs. Fix it, or lower the subscription's timeout.", command };
  }
  return { action: 'Add workers or concurrency, or find the handler that is slow.', command };
}

const toClearLetters = (group: NamedGroup): Omit<Advice, 'summary'> => ({
  action: 'Find the cause and fix it, then redrive the dead letters. Mark as reviewed those that should not run again.',
  command: listLetters('dead', group),
});

export const GROUP_RULES: Rule<NamedGroup>[] = [
  {
    kind: 'stalled',
    severity: 'critical',
    threshold: 'stalled',
    // A full topic downstream goes on to open the breaker, whose alert then takes over.
    measure: ({ stalled, breaker }) =>
      stalled && TO_UNSTALL[stalled.reason] && breaker === 'closed' ? stalled.forMs : 0,
    advise: stalledAdvice,
  },
  {
    kind: 'no-worker',
    severity: 'critical',
    threshold: 'noWorker',
    measure: (group) => (group.workers.length === 0 ? Math.min(group.idleMs, group.oldestAgeMs) : 0),
    advise: (group) => ({
      summary: `${nameOf(group)} has ${counted(backlogOf(group), 'message')} to handle and no live worker.`,
      action: 'Start its workers. If the group is no longer used, delete it, or it will fill the topic.',
      command: ackline('stats', group.topic),
    }),
  },
  {
    kind: 'breaker-open',
    severity: 'critical',
    threshold: 'breakerOpen',
    measure: (group) => group.breakerOpenMs,
    advise: (group) => ({
      summary: `${nameOf(group)} has had its breaker open for ${formatDuration(group.breakerOpenMs)}.`,
      action: 'Bring back the dependency that the retries fail on. The breaker then closes by itself.',
      command: ackline('stats', group.topic),
    }),
  },
  {
    kind: 'suspended',
    severity: 'critical',
    measure: (group) => Number(group.suspended),
    advise: (group) => ({
      summary: `${nameOf(group)} reads no new messages, because its failures take too much room.`,
      action: "Fix the cause, then redrive or purge its dead letters and discards. Or raise the topic's maxBytes.",
      command: listLetters(group.discarded > group.dead ? 'discarded' : 'dead', group),
    }),
  },
  {
    kind: 'key-held',
    severity: 'critical',
    measure: ({ heldKeys }) => heldKeys?.count ?? 0,
    advise: (group) => ({
      summary: `${nameOf(group)} keeps strict order. ${group.heldKeys && describeHeldKeys(group.heldKeys.count, group.heldKeys)}`,
      action:
        "Fix the cause and redrive the dead letter, which then runs first. Or purge it, to let the key's other messages go on.",
      command: listLetters('dead', group),
    }),
  },
  {
    kind: 'oldest-age',
    severity: 'critical',
    threshold: 'oldestAge',
    measure: (group) => group.oldestAgeMs,
    advise: (group) => ({
      summary: `${nameOf(group)} has a message that is ${formatDuration(group.oldestAgeMs)} old, and ${counted(backlogOf(group), 'message')} in all.${group.blocker ? ` ${describeBlocker(group.blocker)}` : ''}`,
      ...toSpeedUp(group),
    }),
  },
  {
    kind: 'dead-letter-rate',
    severity: 'critical',
    threshold: 'deadLetters',
    measure: (group) => group.recent.dead,
    advise: (group) => ({
      summary: `${nameOf(group)} had ${counted(group.recent.dead, 'dead letter')} ${LATELY}.`,
      ...toClearLetters(group),
    }),
  },
  {
    kind: 'discard-rate',
    severity: 'warning',
    threshold: 'discards',
    measure: (group) => group.recent.discarded,
    advise: (group) => ({
      summary: `${nameOf(group)} discarded ${counted(group.recent.discarded, 'message')} ${LATELY}.`,
      action: 'See whether they are really of no use. Discards can be redriven for 7 days.',
      command: listLetters('discarded', group),
    }),
  },
  {
    kind: 'unreviewed',
    severity: 'warning',
    threshold: 'unreviewed',
    measure: (group) => group.oldestUnreviewedMs,
    advise: (group) => ({
      summary: `${nameOf(group)} has ${counted(group.unreviewed, 'unreviewed dead letter')}, the oldest from ${formatDuration(group.oldestUnreviewedMs)} ago.`,
      ...toClearLetters(group),
    }),
  },
  {
    kind: 'options-differ',
    severity: 'warning',
    threshold: 'optionsDiffer',
    measure: (group) => group.differing?.forMs ?? 0,
    advise: (group) => ({
      summary: `${nameOf(group)} has workers with different options: ${group.differing?.options.join(', ')}.`,
      action:
        'Finish the deploy, or stop the workers that it left behind. Meanwhile the strictest values apply to all.',
      command: ackline('stats', group.topic),
    }),
  },
];

export const FOREIGN_GROUP_RULES: Rule<ForeignGroupStats & { topic: string; name: string }>[] = [
  {
    kind: 'oldest-age',
    severity: 'critical',
    threshold: 'oldestAge',
    measure: (group) => group.oldestAgeMs,
    advise: ({ topic, name, oldestAgeMs, lag, pending, isLagExact }) => ({
      summary: `Another program's group ${quoted(name)} on ${topic} has a message that is ${formatDuration(oldestAgeMs)} old, and ${isLagExact ? '' : 'about '}${counted(lag + pending, 'message')} in all.`,
      action:
        'Start that program, or find out why it is behind. Nothing is trimmed past it, so if it is no longer used, ' +
        'remove it with XGROUP DESTROY.',
      command: ackline('stats', topic),
    }),
  },
];

function toMakeRoom({ groups, bytes, usage }: TopicStats): string {
  if (usage.delayed > bytes / 2) return `Delayed messages hold the most, ${formatSize(usage.delayed)}. Raise maxBytes.`;
  if (usage.schedules > bytes / 2) {
    return `Schedules hold the most, ${formatSize(usage.schedules)}. Delete some, or raise maxBytes.`;
  }
  if (usage.ids > bytes / 2) {
    return `Remembered ids hold the most, ${formatSize(usage.ids)}. Shorten dedupWindow, or raise maxBytes.`;
  }
  const [name, largest] = Object.entries(groups).sort(([, a], [, b]) => b.bytes - a.bytes)[0] ?? [];
  if (!largest) return 'The topic has no group, so nothing is ever settled. Subscribe one, or raise maxBytes.';
  return `Group ${name} holds the most, ${formatSize(largest.bytes)}. Drain it, clear its dead letters, or raise maxBytes.`;
}

function outboxAdvice({ topic, outbox }: TopicStats): Advice {
  const { pending = 0, setAside = 0, oldestAgeMs = 0, reportedAgoMs = 0, error } = outbox ?? {};
  const command = ackline('stats', topic);
  if (error) {
    const action = 'Fix what the relay reports. It then resumes by itself.';
    return { summary: `The relay of ${topic} is failing: ${shortened(error)}`, action, command };
  }
  if (reportedAgoMs > oldestAgeMs && setAside === 0) {
    const summary = `No relay has reported on the outbox of ${topic} for ${formatDuration(reportedAgoMs)}.`;
    return { summary, action: 'Start a relay. Rows wait in PostgreSQL meanwhile.', command: ackline('relay') };
  }
  if (setAside > 0) {
    const summary = `The outbox of ${topic} has ${counted(setAside, 'row')} that cannot be published.`;
    return { summary, action: "Read why in the relay's log, fix that, and call outbox.requeue.", command };
  }
  return {
    summary: `The outbox of ${topic} has ${counted(pending, 'row')} waiting, the oldest for ${formatDuration(oldestAgeMs + reportedAgoMs)}.`,
    action: 'Check that a relay is running, and that the topic has room.',
    command,
  };
}

export const TOPIC_RULES: Rule<TopicStats>[] = [
  {
    kind: 'topic-full',
    severity: 'critical',
    threshold: 'fullness',
    measure: (topic) => topic.fullness,
    advise: (topic) => ({
      summary: `Topic ${topic.topic} is ${Math.round(topic.fullness * 100)}% full, of ${formatSize(topic.maxBytes)}. From about 90% on, only the reserve for handlers is left, so other publishers wait and then fail.`,
      action: toMakeRoom(topic),
      command: ackline('stats', topic.topic),
    }),
  },
  {
    kind: 'outbox-stalled',
    severity: 'critical',
    threshold: 'outboxAge',
    measure: ({ outbox }) => {
      if (!outbox) return 0;
      if (outbox.setAside > 0) return Infinity;
      return Math.max(outbox.oldestAgeMs + outbox.reportedAgoMs, outbox.failingMs);
    },
    advise: outboxAdvice,
  },
  {
    kind: 'schedule-overdue',
    severity: 'warning',
    threshold: 'scheduleOverdue',
    measure: ({ schedules }) => schedules.overdue?.forMs ?? 0,
    advise: ({ topic, schedules }) => ({
      summary: describeOverdue(topic, schedules.overdue as Overdue),
      action:
        'Start a process that declares the schedule or, if it has keep: true, a worker of the topic. ' +
        'Check that the topic has room. ' +
        'If the schedule was removed from the code, delete it.',
      command: ackline('schedules list', topic),
    }),
  },
];

export const UNREADABLE_RULES: Rule<Findings['unreadable'][number]>[] = [
  {
    kind: 'topic-unreadable',
    severity: 'critical',
    measure: () => 1,
    advise: ({ topic, error }) => ({
      summary: `Topic ${topic} cannot be read: ${shortened(error)}`,
      action: 'Bring back its server, or upgrade Ackline here. Until then, nothing is known of its groups.',
      command: ackline('stats', topic),
    }),
  },
];
