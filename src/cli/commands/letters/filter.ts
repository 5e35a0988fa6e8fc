import { type Command, Option } from 'commander';
import type { Admin, LetterFilter, LetterKind } from '../../../index.js';
import { type BusFlags, busCommand, withBus } from '../../connection.js';
import { type PointInTime, pointInTime, toDate } from '../../flags.js';

interface FilterFlags extends BusFlags, Pick<LetterFilter, 'key' | 'tenant' | 'cause' | 'error'> {
  since?: PointInTime;
  until?: PointInTime;
  id?: string[];
  holding?: boolean;
  reviewed?: boolean;
  unreviewed?: boolean;
}

/** The letters that a command is about. */
export interface Target {
  admin: Admin;
  topic: string;
  group: string;
  filter: LetterFilter;
  kind: LetterKind;
}

export const NOUNS: Record<LetterKind, string> = { dead: 'dead letter', discarded: 'discard' };

/** What the subcommands of `dead` or `discarded` work on. */
export const nounOf = (parent: Command): string => NOUNS[parent.name() as LetterKind];

async function toFilter(flags: FilterFlags, admin: Admin, topic: string): Promise<LetterFilter> {
  const { id: ids, key, tenant, holding: holdsKey, cause, error, reviewed, unreviewed } = flags;
  const [since, until] = await Promise.all([flags.since, flags.until].map((time) => toDate(time, admin, topic)));
  // One id is found without decoding every letter.
  const byId = ids?.length === 1 ? { id: ids[0] } : { ids };
  return { ...byId, key, tenant, holdsKey, cause, error, since, until, reviewed: unreviewed ? false : reviewed };
}

/** Adds a subcommand of `dead` or `discarded`, which takes a topic, a group and a filter. */
export function letterCommand<Flags extends BusFlags>(
  parent: Command,
  name: string,
  description: string,
  run: (target: Target, flags: Flags) => Promise<void>,
): Command {
  const kind = parent.name() as LetterKind;
  const command = busCommand(parent, `${name} <topic> <group>`, description, { isDefault: name === 'list' });
  const options = [
    new Option('--id <id>', 'with this id; may be repeated').argParser((id, ids: string[] = []) => [...ids, id]),
    new Option('--key <key>', 'with this key'),
    new Option('--tenant <tenant>', 'of this tenant'),
    new Option('--holding', 'that hold back later messages with their key'),
    new Option('--cause <cause>', 'with exactly this cause, as the list shows it'),
    new Option('--error <text>', 'whose last error contains this text, ignoring case'),
    new Option('--since <time>', 'that failed at or after a time, such as 2h (ago) or 2026-03-01T14:00Z').argParser(
      pointInTime,
    ),
    new Option('--until <time>', 'that failed before such a time').argParser(pointInTime),
    new Option('--reviewed', 'that someone has reviewed').conflicts('unreviewed'),
    new Option('--unreviewed', 'that nobody has reviewed'),
  ];
  for (const option of options) command.addOption(option.helpGroup('Filters (pick only those):'));
  return command.action((topic: string, group: string) => {
    const flags = command.opts<Flags & FilterFlags & { unredacted?: boolean }>();
    return withBus(flags, async (bus) => {
      const admin = flags.unredacted ? bus.admin : bus.admin.redacted;
      await run({ admin, topic, group, filter: await toFilter(flags, admin, topic), kind }, flags);
    });
  });
}
