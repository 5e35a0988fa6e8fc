import { type Command, Option } from 'commander';
import type { ThresholdOptions, Thresholds } from '../../index.js';
import { formatDuration } from '../../util/units.js';
import { type BusFlags, busCommand, withBus } from '../connection.js';
import { table } from '../terminal/layout.js';
import { report } from '../terminal/output.js';

type Name = keyof Thresholds;

const THRESHOLDS: Record<Name, [unit: 'duration' | 'count' | 'fraction', meaning: string]> = {
  stalled: ['duration', 'time with work and none of it settled'],
  oldestAge: ['duration', "age of a group's oldest message"],
  deadLetters: ['count', 'unreviewed dead letters in 5 minutes'],
  discards: ['count', 'discards in 5 minutes'],
  unreviewed: ['duration', 'age of the oldest unreviewed dead letter'],
  noWorker: ['duration', 'time with a backlog and no worker'],
  breakerOpen: ['duration', 'time with the breaker open'],
  optionsDiffer: ['duration', "time that workers' options have differed"],
  fullness: ['fraction', "share of the topic's maxBytes"],
  dataLoss: ['duration', 'how long the alert lasts after a loss of data'],
  clockStep: ['duration', "how long the alert lasts after Redis's clock jumps"],
  outboxAge: ['duration', 'age of the oldest row in the outbox'],
  scheduleOverdue: ['duration', "time that a schedule's tick has been overdue"],
};

const NAMES = Object.keys(THRESHOLDS) as Name[];

const flagOf = (name: Name): string => `--${name.replace(/[A-Z]/g, (capital) => `-${capital.toLowerCase()}`)}`;

/** A duration stays text, so that a bare 30 is refused and not taken for milliseconds. */
function toChange(name: Name, text: string): string | number | false | null {
  if (text === 'off') return false;
  if (text === 'inherit') return null;
  return THRESHOLDS[name][0] === 'duration' || !/^[\d.]+$/.test(text) ? text : Number(text);
}

function thresholdsView(thresholds: Thresholds): string[] {
  const shown = (name: Name): string => {
    const value = thresholds[name];
    if (value === false) return 'off';
    return THRESHOLDS[name][0] === 'duration' ? formatDuration(value) : String(value);
  };
  return table<Name>(
    [
      { title: 'THRESHOLD', cell: flagOf },
      { title: 'VALUE', kind: 'number', cell: shown },
      { title: 'MEANING', kind: 'prose', cell: (name) => THRESHOLDS[name][1] },
    ],
    NAMES,
  );
}

export function addThresholds(program: Command): void {
  const command = busCommand(program, 'thresholds [topic] [group]', 'show or change when alerts fire');
  command.optionsGroup('Thresholds to change ("off" turns an alert off; "inherit" removes the setting):');
  for (const name of NAMES) {
    const option = new Option(`${flagOf(name)} <${THRESHOLDS[name][0]}>`, THRESHOLDS[name][1]);
    // Commander would take --no-worker for the opposite of --worker.
    option.negate = false;
    command.addOption(option);
  }

  command.action(
    (topic: string | undefined, group: string | undefined, flags: BusFlags & Partial<Record<Name, string>>) =>
      withBus(flags, async ({ admin }) => {
        const changes = NAMES.flatMap((name) =>
          flags[name] === undefined ? [] : [[name, toChange(name, flags[name])]],
        );
        if (changes.length > 0)
          await admin.setThresholds(Object.fromEntries(changes) as ThresholdOptions, { topic, group });
        const thresholds = await admin.thresholds({ topic, group });
        await report(flags, thresholds, ...thresholdsView(thresholds));
      }),
  );
}
