import { type Command, Option } from 'commander';
import { ackline } from '../../../alerts/rules.js';
import type { Admin, LiveMessage, MessageFilter, MessagePreview } from '../../../index.js';
import { counted } from '../../../util/units.js';
import { type BusFlags, busCommand, withBus } from '../../connection.js';
import { positiveNumber } from '../../flags.js';
import { runChange } from '../../terminal/change.js';
import { type ConfirmFlags, confirmed, withConfirmFlags } from '../../terminal/confirm.js';
import { remark, report } from '../../terminal/output.js';
import { whileShowing } from '../../terminal/progress.js';
import { number } from '../../terminal/text.js';
import { MOST_PREVIEWED, previewTable } from '../../views/live.js';
import { isMeant, mentionOtherTenants, requireFilter, toFilter, withFilterFlags } from './filter.js';

interface ChangeFlags extends BusFlags, ConfirmFlags, MessageFilter {
  limit?: number;
  all?: boolean;
}

const WORDING = {
  retryNow: { done: 'Ended the wait of', action: (messages: string) => `retry ${messages} now` },
  skip: { done: 'Skipped', action: (messages: string) => `skip ${messages}, moving each to the dead letters` },
};

/** Such as 'the oldest 5 of 700 messages (1 retrying, 699 blocked)'. */
function describe({ count, states }: MessagePreview, taken: number): string {
  const share = taken < count ? `the oldest ${number(taken)} of ` : '';
  const parts = Object.entries(states).map(([state, part]) => `${number(part)} ${state}`);
  return `${share}${counted(count, 'message')}${parts.length > 1 ? ` (${parts.join(', ')})` : ''}`;
}

/** A message whose wait has ended may still not start, which would look as if the command had failed. */
async function mentionHolds(admin: Admin, topic: string, group: string, shown: LiveMessage[]): Promise<void> {
  const stats = (await admin.stats(topic)).groups[group];
  if (stats?.paused) remark(`Nothing starts until you resume ${group}.`);
  else if (stats?.workers.length === 0) remark(`Nothing starts until ${group} has a worker.`);
  if (shown.some(({ isKeyPaused }) => isKeyPaused)) remark('Those with a paused key wait until you resume it.');
}

/** Shows what matches, asks, and then changes only what it showed. */
async function askAndRun(
  admin: Admin,
  call: keyof typeof WORDING,
  topic: string,
  group: string,
  flags: ChangeFlags,
): Promise<void> {
  const filter = toFilter(flags);
  await mentionOtherTenants(admin, topic, group, filter);
  const preview = await whileShowing('Counting', admin.previewMessages(topic, group, filter));
  if (preview.count === 0) {
    const hint = call === 'retryNow' ? [`To run dead letters again: ${ackline('dead redrive', topic, group)}`] : [];
    return report(flags, { count: 0 }, `No ${filter.state ? `${filter.state} ` : ''}message matches.`, ...hint);
  }

  const limit = Math.min(preview.count, flags.limit ?? Infinity);
  const { messages } = await admin.messages(topic, group, preview.filter, { limit: Math.min(limit, MOST_PREVIEWED) });
  const oldest = messages.filter((message) => isMeant(filter, message));
  const { done, action } = WORDING[call];
  const plan = {
    action: action(describe(preview, limit)),
    details: previewTable(oldest, limit),
    value: { count: limit, matching: preview.count, states: preview.states },
  };
  if (!(await confirmed(flags, plan))) return;
  await runChange(flags, { done, noun: 'message', expected: limit }, (controls) =>
    admin[call](topic, group, preview.filter, { ...controls, limit: flags.limit }),
  );
  if (call === 'retryNow') await mentionHolds(admin, topic, group, oldest);
}

export function addRetryAndSkip(program: Command): void {
  const changing = (name: string, description: string, state: Option): Command =>
    withFilterFlags(withConfirmFlags(busCommand(program, `${name} <topic> <group>`, description)), state).option(
      '--limit <count>',
      'take at most this many, oldest first',
      positiveNumber,
    );
  const inState = (...states: string[]): Option => new Option('--state <state>', 'in this state').choices(states);

  changing(
    'retry',
    'retry failed messages now, without waiting for their backoff',
    inState('retrying').default('retrying'),
  ).action((topic: string, group: string, flags: ChangeFlags) =>
    withBus(flags, ({ admin }) => askAndRun(admin.redacted, 'retryNow', topic, group, flags)),
  );

  changing(
    'skip',
    'turn live messages into dead letters, so that the rest can go on',
    inState('waiting', 'blocked', 'running', 'retrying'),
  )
    .option('--all', 'every message that the group has not settled')
    .action((topic: string, group: string, flags: ChangeFlags) => {
      requireFilter(toFilter(flags), flags);
      return withBus(flags, ({ admin }) => askAndRun(admin.redacted, 'skip', topic, group, flags));
    });
}
