import { ackline } from '../../alerts/rules.js';
import type { Findings, GroupStats, TopicStats, WorkerStats } from '../../index.js';
import { describeBlocker } from '../../stats/blockers.js';
import { describeStep } from '../../stats/clock-step.js';
import { quoted } from '../../stats/tenants.js';
import { describeUsage } from '../../stats/usage.js';
import { counted, formatDuration, formatSize, SECOND } from '../../util/units.js';
import { type Column, paragraphs, table, wrap } from '../terminal/layout.js';
import { fromNow, number } from '../terminal/text.js';
import { tenantsTable } from './tenants.js';

type Group = GroupStats & { name: string };
type Worker = WorkerStats & { group: string };

const figure = <Row>(title: string, read: (row: Row) => number): Column<Row> => ({
  title,
  kind: 'number',
  cell: (row) => number(read(row)),
});

const GROUP_COLUMNS: Column<Group>[] = [
  { title: 'GROUP', cell: ({ name }) => name },
  { title: 'OLDEST', kind: 'number', cell: ({ oldestAgeMs }) => (oldestAgeMs ? formatDuration(oldestAgeMs) : '-') },
  figure('WAITING', (group) => group.waiting),
  figure('RUNNING', (group) => group.inFlight),
  figure('RETRYING', (group) => group.retrying),
  figure('DEAD', (group) => group.dead),
  figure('DISCARDED', (group) => group.discarded),
  figure('HANDLED/S', (group) => group.rates.handled),
  figure('WORKERS', (group) => group.workers.length),
];

const WORKER_COLUMNS: Column<Worker>[] = [
  { title: 'GROUP', cell: ({ group }) => group },
  { title: 'WORKER', cell: ({ id }) => id },
  figure('RUNNING', (worker) => worker.holding),
  figure('OVERDUE', (worker) => worker.overdue),
  figure('CONCURRENCY', (worker) => worker.concurrency),
];

function groupNotes(group: Group): string[] {
  const { name, stalled, retryError, unreviewed, suspects, overdue, differing, openTenantBreakers, heldKeys } = group;
  const reason = stalled?.reason;
  const { blocker, pausedKeys } = group;
  const aboutKey = blocker && describeBlocker(blocker);
  // A state that is also the reason for a stall is in the line about the stall already.
  const states = [
    group.paused && reason !== 'paused' && 'paused',
    group.breaker === 'open' && reason !== 'breaker-open' && `breaker open for ${formatDuration(group.breakerOpenMs)}`,
    openTenantBreakers > 0 && `breaker open for ${counted(openTenantBreakers, 'tenant')}`,
    heldKeys && reason !== 'keys-held' && `${counted(heldKeys.count, 'key')} held by dead letters`,
    pausedKeys > 0 && reason !== 'keys-paused' && counted(pausedKeys, 'paused key'),
    group.onDeadPending > 0 && `onDead pending for ${counted(group.onDeadPending, 'dead letter')}`,
    group.totals.filtered > 0 && `${counted(group.totals.filtered, 'message')} passed over by its filter`,
    group.suspended &&
      reason !== 'suspended' &&
      'suspended, so it reads no new messages until some failures are cleared',
    suspects > 0 && reason !== 'suspects' && `${counted(suspects, 'message')} suspected of killing workers`,
    overdue > 0 && `${counted(overdue, 'handler')} still running after the timeout`,
    differing && `workers have differed for ${formatDuration(differing.forMs)} in ${differing.options.join(', ')}`,
    unreviewed > 0 &&
      `${counted(unreviewed, 'dead letter')} unreviewed, for up to ${formatDuration(group.oldestUnreviewedMs)}`,
    retryError &&
      retryError !== blocker?.error &&
      reason !== 'retrying' &&
      reason !== 'breaker-open' &&
      `retrying after ${retryError.split('\n')[0]}`,
  ].filter(Boolean);
  return [
    ...(stalled ? [`${name}: not moving for ${formatDuration(stalled.forMs)} (${reason}). ${stalled.detail}`] : []),
    ...(states.length > 0 ? [`${name}: ${states.join('; ')}`] : []),
    ...(aboutKey && !stalled?.detail.includes(aboutKey) ? [`${name}: ${aboutKey}`] : []),
  ];
}

/** A key whose first message is only running needs no operator, unless the group is stalled. */
function blockersHint(topic: string, { name, blocker, stalled, pausedKeys }: Group): string[] {
  const isTrouble = blocker && (stalled || pausedKeys > 0 || blocker.isDead || blocker.error);
  return isTrouble ? [`To see what holds up ${name}: ${ackline('blockers', topic, name)}`] : [];
}

function heldKeyView({ name, heldKeys }: Group): string[] {
  if (!heldKeys) return [];
  const { key, tenant, id, count } = heldKeys;
  const owner = tenant === undefined ? '' : ` of tenant ${quoted(tenant)}`;
  const others = count > 1 ? `, and others hold ${counted(count - 1, 'more key')}` : '';
  return wrap('', `In ${name}, dead letter ${JSON.stringify(id)} holds key ${quoted(key)}${owner}${others}.`);
}

function storageView({ topic, usage }: TopicStats, groups: Group[]): string[] {
  const owners = [
    { name: `Topic ${topic}`, usage },
    ...groups.map(({ name, usage }) => ({ name: `Group ${name}`, usage })),
  ];
  return owners.flatMap(({ name, usage }) =>
    describeUsage(usage) ? wrap('', `${name} holds: ${describeUsage(usage)}`) : [],
  );
}

function foreignNotes({ foreignGroups }: TopicStats): string[] {
  return Object.entries(foreignGroups).map(([name, { lag, isLagExact, pending, oldestAgeMs }]) => {
    const oldest = oldestAgeMs > 0 ? `, the oldest ${formatDuration(oldestAgeMs)} old` : '';
    const unread = `${isLagExact ? '' : 'about '}${number(lag)} unread`;
    return `Another program's group ${quoted(name)}: ${unread}, ${number(pending)} pending${oldest}`;
  });
}

/** A relay reports every few seconds. */
const SILENT_RELAY = 15 * SECOND;

function topicNotes({ outbox, loss, clockStep }: TopicStats): string[] {
  const oldest = outbox?.oldestAgeMs ? `, the oldest ${formatDuration(outbox.oldestAgeMs)} old` : '';
  return [
    ...(outbox ? [`Outbox: ${number(outbox.pending)} pending, ${number(outbox.processing)} processing${oldest}`] : []),
    ...(outbox && outbox.reportedAgoMs > SILENT_RELAY
      ? [`No relay has reported for ${formatDuration(outbox.reportedAgoMs)}, so these figures are that old`]
      : []),
    ...(outbox?.setAside ? [`Outbox: ${counted(outbox.setAside, 'row')} cannot be published`] : []),
    ...(outbox?.error ? [`The relay has been failing for ${formatDuration(outbox.failingMs)}: ${outbox.error}`] : []),
    ...(loss ? [`Redis was found to have lost data ${fromNow(new Date(loss.at))}`] : []),
    ...(clockStep ? [`${formatDuration(clockStep.agoMs)} ago, ${describeStep(clockStep)}`] : []),
  ];
}

/** Ages are read moments apart, so a difference of less than a second must not reorder the rows of `--watch`. */
const olderFirst = (a: number, b: number): number => Math.trunc((b - a) / SECOND);

/** The group with the oldest message comes first. */
export function topicView(stats: TopicStats, isDetailed: boolean): string[] {
  const { topic, published, delayed, bytes, maxBytes } = stats;
  const groups = Object.entries(stats.groups).map(([name, group]) => ({ name, ...group }));
  groups.sort((a, b) => olderFirst(a.oldestAgeMs, b.oldestAgeMs));
  const workers = groups.flatMap(({ name, workers }) => workers.map((worker) => ({ group: name, ...worker })));
  const held = delayed > 0 ? `, ${number(delayed)} delayed` : '';
  const summary = [
    `${topic}: ${number(published)} published${held}, ${formatSize(bytes)} of ${formatSize(maxBytes)} used`,
    ...(groups.length > 0 ? table(GROUP_COLUMNS, groups) : ['No group yet: every message waits for the first.']),
    ...[...groups.flatMap(groupNotes), ...foreignNotes(stats), ...topicNotes(stats)].flatMap((note) =>
      wrap('* ', note),
    ),
    ...groups.flatMap((group) => blockersHint(topic, group)),
  ];
  if (!isDetailed) return summary;
  return paragraphs(
    summary,
    tenantsTable(groups),
    groups.flatMap(heldKeyView),
    bytes > 0 ? storageView(stats, groups) : [],
    workers.length > 0 ? table(WORKER_COLUMNS, workers) : [],
  );
}

/** The topic with the oldest message comes first. */
export function topicsView({ topics, unreadable }: Findings): string[] {
  if (topics.length + unreadable.length === 0) return ['There is no topic under this prefix.'];
  const ageOf = ({ groups, foreignGroups }: TopicStats): number =>
    Math.max(0, ...[...Object.values(groups), ...Object.values(foreignGroups)].map((group) => group.oldestAgeMs));
  const sorted = topics.toSorted((a, b) => olderFirst(ageOf(a), ageOf(b)));
  const failures = unreadable.map(({ topic, error }) => wrap('', `${topic}: CANNOT BE READ. ${error}`));
  return paragraphs(...failures, ...sorted.map((stats) => topicView(stats, false)));
}
