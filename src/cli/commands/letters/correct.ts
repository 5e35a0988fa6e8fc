import { createReadStream } from 'node:fs';
import type { Command } from 'commander';
import { forChange } from '../../../dead-letters/selection.js';
import type { CorrectionOptions, Letter } from '../../../index.js';
import type { BusFlags } from '../../connection.js';
import { changedPaths, readCorrection } from '../../input/correction.js';
import { type ConfirmFlags, confirmed, withConfirmFlags } from '../../terminal/confirm.js';
import { report } from '../../terminal/output.js';
import { whileShowing } from '../../terminal/progress.js';
import { field } from '../../views/messages.js';
import { mentionOtherTenants, stepsOption } from './change.js';
import { letterCommand, NOUNS, nounOf, type Target } from './filter.js';

type CorrectFlags = BusFlags & ConfirmFlags & Pick<CorrectionOptions, 'steps'> & { quoteNumbers?: boolean };

async function onlyLetter(target: Target): Promise<Letter> {
  const { admin, topic, group, filter, kind } = target;
  await mentionOtherTenants(target);
  const searching = admin.letters(topic, group, forChange(filter), { kind, limit: 2 });
  const { letters, next } = await whileShowing('Searching', searching);
  if (!letters[0]) throw new Error(`No ${NOUNS[kind]} matches.`);
  if (letters.length > 1 || next) throw new Error(`More than one ${NOUNS[kind]} matches. Name one, as with --id.`);
  return letters[0];
}

async function correct(target: Target, flags: CorrectFlags, file = '-'): Promise<void> {
  const { admin, topic, group, kind } = target;
  // The terminal is needed for the question.
  if (file === '-' && process.stdin.isTTY) throw new Error('Name a file with the corrected data, or pipe it in.');
  const letter = await onlyLetter(target);
  const input = file === '-' ? process.stdin : createReadStream(file);
  const data = await readCorrection(input, letter, flags.quoteNumbers ?? false);

  // Only paths are shown, since the new values may be ones that the topic hides.
  const changes = changedPaths(letter.data, data);
  const name = `the ${NOUNS[kind]} ${letter.id}`;
  const details = field('Changes', changes.length > 0 ? changes.join(', ') || 'all of the data' : 'nothing');
  const plan = { action: `redrive ${name} with corrected data`, details, value: { id: letter.id, changes } };
  if (!(await confirmed(flags, plan))) return;
  if (!(await admin.redriveCorrected(topic, group, letter.handle, { data }, { steps: flags.steps }))) {
    throw new Error(`Someone has redriven or purged ${name} meanwhile, so nothing was changed.`);
  }
  await report(flags, { count: 1 }, `Redrove ${name} with corrected data.`);
}

export function addCorrecting(parent: Command): void {
  const description = `redrive one ${nounOf(parent)} with other data, in this group only`;
  const command: Command = letterCommand(parent, 'correct', description, (target, flags: CorrectFlags) =>
    correct(target, flags, command.args[2]),
  );
  withConfirmFlags(command)
    .argument('[file]', 'the new data as JSON, or an edited line of export (default: standard input)')
    .addOption(stepsOption())
    .option('--quote-numbers', 'send a number as a string if JavaScript would change it');
}
