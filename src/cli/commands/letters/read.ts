import type { Command } from 'commander';
import { type Letter, toJsonLine } from '../../../index.js';
import { counted } from '../../../util/units.js';
import type { BusFlags } from '../../connection.js';
import { wholeNumber } from '../../flags.js';
import { paragraphs } from '../../terminal/layout.js';
import { print, remark } from '../../terminal/output.js';
import { whileShowing, withProgress } from '../../terminal/progress.js';
import { causesView, lettersView, letterView } from '../../views/messages.js';
import { isFiltered } from '../live/filter.js';
import { letterCommand, NOUNS, nounOf, type Target } from './filter.js';

interface PageFlags extends BusFlags {
  limit: number;
  cursor?: string;
}

async function list({ admin, topic, group, filter, kind }: Target, { limit, cursor, json }: PageFlags): Promise<void> {
  const reading = Promise.all([
    admin.causes(topic, group, filter, { kind }),
    admin.letters(topic, group, filter, { kind, limit, cursor }),
  ]);
  const [causes, { letters, next }] = await whileShowing('Searching', reading);
  const total = causes.reduce((sum, cause) => sum + cause.count, 0);
  if (json) {
    const head = JSON.stringify({ count: total, causes, next }).slice(0, -1);
    return print(`${head},"letters":[${letters.map(toJsonLine).join(',')}]}`);
  }
  const heading = `${topic} ${group}: ${counted(total, `${isFiltered(filter) ? 'matching ' : ''}${NOUNS[kind]}`)}`;
  if (letters.length === 0) return print(heading);
  const more = next ? [`For older ones, add --cursor ${next}`] : [];
  return print(...paragraphs([heading], causesView(causes), [...lettersView(letters), ...more]));
}

async function show({ admin, topic, group, filter, kind }: Target, { limit, json }: PageFlags): Promise<void> {
  const { letters } = await whileShowing('Searching', admin.letters(topic, group, filter, { kind, limit }));
  if (letters.length === 0) throw new Error(`No ${NOUNS[kind]} matches.`);
  const view = (letter: Letter, index: number): string[] => [
    ...(index > 0 ? ['', '---', ''] : []),
    ...letterView(letter),
  ];
  for (const [index, listed] of letters.entries()) {
    // A page leaves out what a job has saved.
    const letter = (await admin.letter(topic, group, listed.handle)) ?? listed;
    await print(...(json ? [toJsonLine(letter)] : view(letter, index)));
  }
}

async function exportAll({ admin, topic, group, filter, kind }: Target): Promise<void> {
  const letters = kind === 'dead' ? admin.deadLetters(topic, group, filter) : admin.discarded(topic, group, filter);
  let redacted = 0;
  const write = async (progress: (line: string) => void): Promise<void> => {
    let written = 0;
    for await (const letter of letters) {
      await print(toJsonLine(letter));
      if (letter.isRedacted) redacted++;
      progress(`Exported ${counted(++written, NOUNS[kind])}`);
    }
  };
  // On a terminal the lines are the progress.
  await (process.stdout.isTTY ? write(() => {}) : withProgress(write));
  // Someone who exports and then purges would otherwise lose those values unawares.
  if (redacted > 0) remark(`Fields are hidden in ${counted(redacted, NOUNS[kind])}. To have them, add --unredacted.`);
}

export function addReading(parent: Command): void {
  const noun = nounOf(parent);
  letterCommand(parent, 'list', `count ${noun}s by cause, and list the newest (the default)`, list)
    .option('--limit <count>', 'how many to list', wholeNumber, 20)
    .option('--cursor <cursor>', 'go on from where an earlier list ended');

  const showing = letterCommand(parent, 'show', `show the newest ${noun} in full, with every attempt`, show);
  showing.option('--limit <count>', 'how many to show', wholeNumber, 1);

  const exporting = letterCommand(parent, 'export', `print ${noun}s as JSON Lines, which publish can read`, exportAll);
  exporting.option('--unredacted', "include the fields that the topic's redact paths hide");
}
