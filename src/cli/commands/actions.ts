import type { Command } from 'commander';
import type { Action } from '../../index.js';
import { isRecord } from '../../util/options.js';
import { counted } from '../../util/units.js';
import { type BusFlags, busCommand, withBus } from '../connection.js';
import { wholeNumber } from '../flags.js';
import { wrap } from '../terminal/layout.js';
import { report } from '../terminal/output.js';
import { time } from '../terminal/text.js';

/** Success goes unsaid. Any outcome that is not here is printed as it is. */
const OUTCOMES: Partial<Record<Action['outcome'], string>> = { started: 'not finished', done: '' };

/** As `name=value`. A null, which removes a setting, shows as `inherit`. Of nested values, only a rate keeps a prefix. */
function pairsOf(details: Record<string, unknown>, prefix = ''): string[] {
  return Object.entries(details).flatMap(([name, value]) => {
    // A preview names its messages by handles, which tell a person nothing but their number.
    if (name === 'handles' && Array.isArray(value)) return `picked=${value.length}`;
    if (isRecord(value)) return pairsOf(value, name === 'rateLimit' ? `${name}.` : '');
    return `${prefix}${name}=${value === null ? 'inherit' : JSON.stringify(value)}`;
  });
}

function actionView({ at, by, action, topic, group, details, count: touched, outcome }: Action): string[] {
  const what = [action, topic, group].filter(Boolean).join(' ');
  const facts = [what, touched !== undefined && counted(touched, 'message'), OUTCOMES[outcome] ?? outcome, `by ${by}`];
  const [label, pairs] = [`${time(at)}  `, pairsOf(details).join(' ')];
  return [
    ...wrap(label, facts.filter(Boolean).join(', ')),
    ...(pairs ? wrap(' '.repeat(label.length + 2), pairs) : []),
  ];
}

export function addActions(program: Command): void {
  busCommand(program, 'actions [topic] [group]', 'show what operators have done, newest first')
    .option('--limit <count>', 'how many to show, up to 1000', wholeNumber, 20)
    .action((topic: string | undefined, group: string | undefined, flags: BusFlags & { limit: number }) =>
      withBus(flags, async ({ admin }) => {
        const actions = await admin.actions({ topic, group, limit: flags.limit });
        await report(
          flags,
          actions,
          ...(actions.length > 0 ? actions.flatMap(actionView) : ['No action is recorded.']),
        );
      }),
    );
}
