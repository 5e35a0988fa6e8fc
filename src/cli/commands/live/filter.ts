import { type Command, Option } from 'commander';
import type { Admin, MessageFilter } from '../../../index.js';
import { mentionLeftOut } from '../../terminal/change.js';
import { whileShowing } from '../../terminal/progress.js';

/** Adds the flags that pick messages: those that every such command has, after any of its own. */
export function withFilterFlags(command: Command, ...own: Option[]): Command {
  const options = [
    ...own,
    new Option('--id <id>', 'with this id'),
    new Option('--key <key>', 'with this key'),
    new Option('--tenant <tenant>', 'of this tenant'),
  ];
  for (const option of options) command.addOption(option.helpGroup('Filters (pick only those):'));
  return command;
}

export const toFilter = ({ state, id, key, tenant }: MessageFilter): MessageFilter => ({ state, id, key, tenant });

export const isFiltered = (filter: object): boolean => Object.values(filter).some((value) => value !== undefined);

/** A script whose filter comes out empty must not change every message. */
export function requireFilter(filter: object, { all }: { all?: boolean }): void {
  if (!all && !isFiltered(filter)) throw new Error('Say which messages, with a filter such as --id, or pass --all.');
}

/** Whether a message that a list has found is one that a change with the same filter takes. */
export const isMeant = ({ key, tenant }: MessageFilter, message: { tenant?: string }): boolean =>
  key === undefined || tenant === message.tenant;

async function countLeftOut(admin: Admin, topic: string, group: string, filter: MessageFilter): Promise<number> {
  let [count, cursor]: [number, string | undefined] = [0, undefined];
  do {
    const { messages, next } = await admin.messages(topic, group, filter, { limit: 1000, cursor });
    count += messages.filter((message) => !isMeant(filter, message)).length;
    cursor = next;
  } while (cursor);
  return count;
}

export async function mentionOtherTenants(
  admin: Admin,
  topic: string,
  group: string,
  filter: MessageFilter,
): Promise<void> {
  if (filter.key === undefined || filter.tenant !== undefined) return;
  const counting = countLeftOut(admin, topic, group, filter);
  mentionLeftOut(await whileShowing('Looking for that key in other tenants', counting), 'message');
}
