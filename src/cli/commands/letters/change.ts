import { type Command, Option } from 'commander';
import { forChange } from '../../../dead-letters/selection.js';
import type { ChangeOptions, LetterFilter, RedriveOptions } from '../../../index.js';
import { counted } from '../../../util/units.js';
import type { BusFlags } from '../../connection.js';
import { numeric, wholeNumber } from '../../flags.js';
import { mentionLeftOut, runChange } from '../../terminal/change.js';
import { type ConfirmFlags, confirmed, withConfirmFlags } from '../../terminal/confirm.js';
import { report } from '../../terminal/output.js';
import { whileShowing } from '../../terminal/progress.js';
import { number } from '../../terminal/text.js';
import { causesView } from '../../views/messages.js';
import { letterCommand, NOUNS, nounOf, type Target } from './filter.js';

interface ChangeFlags extends BusFlags, ConfirmFlags {
  limit?: number;
  rate?: number;
  steps?: RedriveOptions['steps'];
  note?: string;
}

type Change = (filter: LetterFilter, options: ChangeOptions) => Promise<number>;

/** `done` is the verb in the past, such as 'Purged'. */
function run({ filter, kind }: Target, flags: ChangeFlags, done: string, change: Change): Promise<void> {
  return runChange(flags, { done, noun: NOUNS[kind], expected: flags.limit }, (controls) =>
    change(filter, { ...controls, kind, limit: flags.limit }),
  );
}

async function countAll({ admin, topic, group, kind }: Target, filter: LetterFilter | undefined): Promise<number> {
  return (await admin.causes(topic, group, filter, { kind })).reduce((sum, cause) => sum + cause.count, 0);
}

export async function mentionOtherTenants(target: Target): Promise<void> {
  const { filter, kind } = target;
  if (forChange(filter) === filter) return;
  const counting = Promise.all([countAll(target, filter), countAll(target, forChange(filter))]);
  const [listed, own] = await whileShowing('Counting', counting);
  mentionLeftOut(listed - own, NOUNS[kind]);
}

/** Shows what matches, asks, and then changes only what it showed. */
async function askAndRun(
  target: Target,
  flags: ChangeFlags,
  verb: string,
  done: string,
  change: Change,
): Promise<void> {
  const { admin, topic, group, filter, kind } = target;
  await mentionOtherTenants(target);
  const counting = admin.preview(topic, group, filter, { kind, limit: flags.limit });
  const { filter: shown, ...preview } = await whileShowing('Counting', counting);
  if (preview.count === 0) return report(flags, { count: 0 }, `No ${NOUNS[kind]} matches.`);

  const total = preview.count === flags.limit ? await whileShowing('Counting', countAll(target, forChange(filter))) : 0;
  const share = preview.count < total ? `the oldest ${number(preview.count)} of ` : '';
  const steps = flags.steps ? `, and ${flags.steps} the finished steps` : '';
  const action = `${verb} ${share}${counted(Math.max(preview.count, total), NOUNS[kind])}${steps}`;
  if (!(await confirmed(flags, { action, details: causesView(preview.causes), value: preview }))) return;
  await run({ ...target, filter: shown }, { ...flags, limit: preview.count }, done, change);
}

function redrive(target: Target, flags: ChangeFlags): Promise<void> {
  const { admin, topic, group } = target;
  return askAndRun(target, flags, 'redrive', 'Redrove', (filter, options) =>
    admin.redrive(topic, group, filter, { ...options, rate: flags.rate, steps: flags.steps }),
  );
}

function purge(target: Target, flags: ChangeFlags): Promise<void> {
  const { admin, topic, group } = target;
  return askAndRun(target, flags, 'permanently delete', 'Purged', (filter, options) =>
    admin.purge(topic, group, filter, { ...options, confirm: true }),
  );
}

async function review(target: Target, flags: ChangeFlags): Promise<void> {
  const { admin, topic, group } = target;
  await mentionOtherTenants(target);
  return run(target, flags, 'Reviewed', (filter, options) =>
    admin.review(topic, group, filter, { ...options, note: flags.note }),
  );
}

export function stepsOption(): Option {
  const description =
    "what to do with a job's finished steps and checkpoint (default: keep, unless onDead has undone them)";
  return new Option('--steps <what>', description).choices(['keep', 'drop']);
}

export function addChanging(parent: Command): void {
  const noun = nounOf(parent);
  const limited = (command: Command): Command =>
    withConfirmFlags(command).option('--limit <count>', 'take at most this many, oldest first', wholeNumber);
  limited(letterCommand(parent, 'redrive', `give ${noun}s fresh attempts, under the same ids`, redrive))
    .alias('retry')
    .option('--rate <count>', 'redrive at most this many a second', numeric)
    .addOption(stepsOption());
  letterCommand(parent, 'review', `mark ${noun}s as seen, which ends their alerts`, review).option(
    '--note <text>',
    'a note to keep with each',
  );
  limited(letterCommand(parent, 'purge', `delete ${noun}s for good`, purge));
}
