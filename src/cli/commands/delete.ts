import type { Command } from 'commander';
import type { GroupStats, TopicStats } from '../../index.js';
import { counted } from '../../util/units.js';
import { type BusFlags, busCommand, withBus } from '../connection.js';
import { type ConfirmFlags, confirmed, withConfirmFlags } from '../terminal/confirm.js';
import { report } from '../terminal/output.js';

const unsettled = ({ waiting, inFlight, retrying }: GroupStats): number => waiting + inFlight + retrying;
const messages = ({ entries, delayed }: TopicStats): number => entries + delayed;
const groupOf = ({ groups }: TopicStats, name: string): GroupStats | undefined =>
  Object.hasOwn(groups, name) ? groups[name] : undefined;

function holdings(group: GroupStats): string {
  return `${counted(unsettled(group), 'unsettled message')} and ${counted(group.dead, 'dead letter')}`;
}

function groupHasGrown(shown: TopicStats, current: TopicStats, name: string): boolean {
  const [before, now] = [groupOf(shown, name), groupOf(current, name)];
  return now !== undefined && (!before || unsettled(now) > unsettled(before) || now.dead > before.dead);
}

function topicHasGrown(shown: TopicStats, current: TopicStats): boolean {
  const names = Object.keys(current.groups);
  return messages(current) > messages(shown) || names.some((name) => groupHasGrown(shown, current, name));
}

/** A deletion cannot be limited to what was shown, so it stops if more has arrived since the question. */
function refuseGrown(what: 'group' | 'topic'): never {
  const advice = 'Run the command again, or pass --yes to delete whatever it holds.';
  throw new Error(`The ${what} now holds more than was shown, so nothing was deleted. ${advice}`);
}

// These are two commands, so that a script whose $GROUP is empty cannot delete the topic.
export function addDelete(program: Command): void {
  withConfirmFlags(
    busCommand(program, 'delete-group <topic> <group>', 'delete a group, with its backlog and its dead letters'),
  ).action((topic: string, group: string, flags: BusFlags & ConfirmFlags) =>
    withBus(flags, async ({ admin }) => {
      const shown = await admin.stats(topic);
      const stats = groupOf(shown, group);
      if (!stats) throw new Error(`Topic "${topic}" has no group "${group}".`);
      const action = `delete the group ${group}, with ${holdings(stats)}`;
      if (!(await confirmed(flags, { action, value: stats }))) return;
      if (!flags.yes && groupHasGrown(shown, await admin.stats(topic), group)) refuseGrown('group');
      await admin.deleteGroup(topic, group);
      await report(flags, { deleted: true }, `Deleted the group ${group}.`);
    }),
  );

  withConfirmFlags(
    busCommand(program, 'delete-topic <topic>', 'delete a topic, with its messages and its groups'),
  ).action((topic: string, flags: BusFlags & ConfirmFlags) =>
    withBus(flags, async ({ admin }) => {
      const stats = await admin.stats(topic);
      const details = Object.entries(stats.groups).map(([name, group]) => `  ${name} has ${holdings(group)}`);
      if (stats.schedules.count > 0) details.push(`  It also has ${counted(stats.schedules.count, 'schedule')}`);
      const groups = Object.keys(stats.groups).length;
      const contents = `${counted(messages(stats), 'message')} and ${counted(groups, 'group')}`;
      const action = `delete the topic ${topic}, which has ${contents}`;
      if (!(await confirmed(flags, { action, details, value: stats }))) return;
      if (!flags.yes && topicHasGrown(stats, await admin.stats(topic))) refuseGrown('topic');
      await admin.deleteTopic(topic);
      await report(flags, { deleted: true }, `Deleted the topic ${topic}.`);
    }),
  );
}
