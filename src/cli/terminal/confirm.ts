import { once } from 'node:events';
import { createInterface } from 'node:readline';
import type { Command } from 'commander';
import { remark, report } from './output.js';

/** The flags of a command that asks before it acts. */
export interface ConfirmFlags {
  yes?: boolean;
  dryRun?: boolean;
  json?: boolean;
}

/** What is about to happen. */
export interface Plan {
  /** Such as 'purge 3 dead letters'. */
  action: string;
  details?: string[];
  /** For `--dry-run --json`. */
  value: unknown;
}

export const withConfirmFlags = (command: Command): Command =>
  command.option('-y, --yes', 'do not ask for confirmation').option('--dry-run', 'only say what would happen');

async function answerTo(question: string): Promise<string> {
  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  let answer: string | undefined;
  terminal.question(question, (typed) => {
    answer = typed;
    terminal.close();
  });
  // Ctrl-C and Ctrl-D close it too.
  await once(terminal, 'close');
  if (answer === undefined) remark('');
  return answer ?? '';
}

/** Whether to go ahead. After a dry run that is false; a refusal is an error, so that `&&` stops there. */
export async function confirmed(flags: ConfirmFlags, { action, details = [], value }: Plan): Promise<boolean> {
  if (flags.dryRun) {
    await report(flags, value, `This would ${action}.`, ...details);
    return false;
  }
  if (flags.yes) return true;
  if (!process.stdin.isTTY) throw new Error(`This would ${action}. To go ahead without a terminal, pass --yes.`);
  for (const line of [`This will ${action}.`, ...details]) remark(line);
  if (/^y(es)?$/i.test((await answerTo('Go ahead? [y/N] ')).trim())) return true;
  throw new Error('Nothing was changed.');
}
