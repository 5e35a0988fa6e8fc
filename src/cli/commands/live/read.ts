import { type Command, Option } from 'commander';
import { type Blocker, type MessageFilter, toJsonLine } from '../../../index.js';
import { type BusFlags, busCommand, withBus } from '../../connection.js';
import { wholeNumber } from '../../flags.js';
import { print } from '../../terminal/output.js';
import { blockersView } from '../../views/blockers.js';
import { isFiltered, toFilter, withFilterFlags } from './filter.js';
import { type ListFlags, list, withListFlags } from './listing.js';

/** The message is written as in an export, which keeps its long numbers and its bytes. */
function toJson({ message, ...blocker }: Blocker): string {
  const json = JSON.stringify(blocker);
  return message ? `${json.slice(0, -1)},"message":${toJsonLine(message)}}` : json;
}

export function addBlockers(program: Command): void {
  busCommand(program, 'blockers <topic> <group>', 'show the keys and tenants that hold up the most messages')
    .option('--limit <count>', 'how many to show, up to 100', wholeNumber, 10)
    .action((topic: string, group: string, flags: BusFlags & { limit: number }) =>
      withBus(flags, async ({ admin }) => {
        const blockers = await admin.redacted.blockers(topic, group, { limit: flags.limit });
        await print(...(flags.json ? [`[${blockers.map(toJson).join(',')}]`] : blockersView(topic, group, blockers)));
      }),
    );
}

export function addMessages(program: Command): void {
  const command = busCommand(program, 'messages <topic> <group>', "list a group's live messages, oldest first");
  const state = new Option('--state <state>', 'in this state (default: any but delayed)');
  withFilterFlags(withListFlags(command), state.choices(['waiting', 'blocked', 'running', 'retrying', 'delayed']));
  command.action((topic: string, group: string, flags: BusFlags & ListFlags & MessageFilter) =>
    withBus(flags, ({ admin }) => {
      const filter = toFilter(flags);
      const none = isFiltered(filter) || flags.cursor ? 'No message matches.' : `${group} has no live message.`;
      return list((options) => admin.redacted.messages(topic, group, filter, options), flags, none);
    }),
  );
}
