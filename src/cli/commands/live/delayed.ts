import { type Command, Option } from 'commander';
import type { Admin, DelayedFilter, DelayedMessage } from '../../../index.js';
import { counted } from '../../../util/units.js';
import { type BusFlags, busCommand, withBus } from '../../connection.js';
import { positiveNumber } from '../../flags.js';
import { mentionLeftOut, runChange } from '../../terminal/change.js';
import { type ConfirmFlags, confirmed, withConfirmFlags } from '../../terminal/confirm.js';
import { report } from '../../terminal/output.js';
import { whileShowing } from '../../terminal/progress.js';
import { MOST_PREVIEWED, previewTable } from '../../views/live.js';
import { isMeant, requireFilter, withFilterFlags } from './filter.js';
import { type ListFlags, list, withListFlags } from './listing.js';

interface ChangeFlags extends BusFlags, ConfirmFlags, DelayedFilter {
  limit?: number;
  all?: boolean;
}

/** The messages that a change takes, and how many more its filter found. */
interface Selection {
  handles: string[];
  soonest: DelayedMessage[];
  hasMore: boolean;
  ofOtherTenants: number;
}

const NOUN = 'delayed message';
const NONE = `No ${NOUN} matches.`;
/** Each message is an entry in the record of actions, so many would push the other entries out. */
const MOST_WITHOUT_LIMIT = 100;

const CHANGES = {
  cancel: {
    call: 'cancelDelayed',
    done: 'Cancelled',
    description: 'remove delayed messages, so that no group gets them',
  },
  release: { call: 'releaseDelayed', done: 'Released', description: 'make delayed messages due now' },
} as const;

const toFilter = ({ id, key, tenant, timer }: DelayedFilter): DelayedFilter => ({ id, key, tenant, timer });

async function select(admin: Admin, topic: string, filter: DelayedFilter, limit: number): Promise<Selection> {
  const selection: Selection = { handles: [], soonest: [], hasMore: false, ofOtherTenants: 0 };
  let cursor: string | undefined;
  do {
    const { messages, next } = await admin.delayed(topic, filter, { cursor });
    for (const message of messages) {
      if (!isMeant(filter, message)) selection.ofOtherTenants++;
      else if (selection.handles.length === limit) return { ...selection, hasMore: true };
      else if (selection.handles.push(message.handle) <= MOST_PREVIEWED) selection.soonest.push(message);
    }
    cursor = next;
  } while (cursor);
  return selection;
}

async function askAndRun(admin: Admin, verb: keyof typeof CHANGES, topic: string, flags: ChangeFlags): Promise<void> {
  const selecting = select(admin, topic, toFilter(flags), flags.limit ?? MOST_WITHOUT_LIMIT);
  const { handles, soonest, hasMore, ofOtherTenants } = await whileShowing('Searching', selecting);
  if (hasMore && !flags.limit) {
    throw new Error(
      `More than ${counted(MOST_WITHOUT_LIMIT, NOUN)} match. Narrow the filter, or say how many with --limit.`,
    );
  }
  mentionLeftOut(ofOtherTenants, NOUN);
  const count = handles.length;
  if (count === 0) return report(flags, { count }, NONE);

  const action = `${verb} ${counted(count, NOUN)}${hasMore ? ', the soonest of those that match' : ''}`;
  if (!(await confirmed(flags, { action, details: previewTable(soonest, count), value: { count, hasMore } }))) return;
  const { call, done } = CHANGES[verb];
  await runChange(flags, { done, noun: NOUN, expected: count }, async ({ signal, onProgress }) => {
    let changed = 0;
    for (const handle of handles) {
      if (signal.aborted) return;
      if (await admin[call](topic, handle)) onProgress(++changed);
    }
  });
}

export function addDelayed(program: Command): void {
  const parent = program
    .command('delayed')
    .description('list, cancel or release messages that are not due yet')
    .usage('[command] <topic> [options]');
  const subcommand = (name: string, description: string): Command =>
    withFilterFlags(
      busCommand(parent, `${name} <topic>`, description, { isDefault: name === 'list' }),
      new Option('--timer <name>', 'with this timer name'),
    );

  withListFlags(subcommand('list', 'list delayed messages, soonest first (the default)')).action(
    (topic: string, flags: BusFlags & ListFlags & DelayedFilter) =>
      withBus(flags, ({ admin }) =>
        list((options) => admin.redacted.delayed(topic, toFilter(flags), options), flags, NONE),
      ),
  );

  for (const verb of ['cancel', 'release'] as const) {
    withConfirmFlags(subcommand(verb, CHANGES[verb].description))
      .option('--all', 'every delayed message of the topic')
      .option(
        '--limit <count>',
        `take at most this many, soonest first; needed for more than ${MOST_WITHOUT_LIMIT}`,
        positiveNumber,
      )
      .action((topic: string, flags: ChangeFlags) => {
        requireFilter(toFilter(flags), flags);
        return withBus(flags, ({ admin }) => askAndRun(admin.redacted, verb, topic, flags));
      });
  }
}
