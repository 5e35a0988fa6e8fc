import type { Command } from 'commander';
import type { Admin, Schedule } from '../../index.js';
import { formatDuration } from '../../util/units.js';
import { type BusFlags, busCommand, withBus } from '../connection.js';
import { wholeNumber } from '../flags.js';
import { type ConfirmFlags, confirmed, withConfirmFlags } from '../terminal/confirm.js';
import { type Column, table } from '../terminal/layout.js';
import { remark, report } from '../terminal/output.js';
import { time } from '../terminal/text.js';

type ListFlags = BusFlags & { limit: number; after?: string };

function stateOf({ paused, keep, declared }: Schedule): string {
  if (paused) return 'paused';
  if (keep) return 'kept';
  return declared ? 'declared' : 'not declared';
}

const timingOf = ({ cron, timeZone, everyMs }: Schedule): string =>
  everyMs ? `every ${formatDuration(everyMs)}` : `${cron} ${timeZone}`;

const COLUMNS: Column<Schedule>[] = [
  { title: 'TOPIC', cell: ({ topic }) => topic },
  { title: 'SCHEDULE', cell: ({ name }) => name },
  { title: 'WHEN', kind: 'prose', cell: timingOf },
  { title: 'LAST', cell: ({ last }) => (last ? time(last) : '-') },
  { title: 'NEXT', cell: ({ next }) => (next ? time(next) : '-') },
  { title: 'STATE', cell: stateOf },
];

async function list(admin: Admin, only: string | undefined, flags: ListFlags): Promise<void> {
  const all: Schedule[] = [];
  for (const topic of only === undefined ? await admin.topics() : [only]) {
    const { schedules, next } = await admin.schedules(topic, { cursor: flags.after, limit: flags.limit });
    all.push(...schedules);
    if (next) remark(`Topic ${topic} has more schedules. Go on with --after=${next}`);
  }
  await report(flags, all, ...(all.length > 0 ? table(COLUMNS, all) : ['There is no schedule.']));
}

export function addSchedules(program: Command): void {
  const parent = program.command('schedules').description('list, run, pause, resume or delete schedules');
  const onOne = (verb: string, description: string): Command =>
    busCommand(parent, `${verb} <topic> <name>`, description);

  busCommand(parent, 'list [topic]', "show each schedule's last and next tick (the default)", { isDefault: true })
    .option('--limit <count>', 'how many to show of each topic, up to 1000', wholeNumber, 100)
    .option('--after <name>', 'start after the schedule with this name')
    .action((topic: string | undefined, flags: ListFlags) => withBus(flags, ({ admin }) => list(admin, topic, flags)));

  onOne('run', "publish a schedule's message now, as an extra tick").action(
    (topic: string, name: string, flags: BusFlags) =>
      withBus(flags, async ({ admin }) => {
        const tick = await admin.runSchedule(topic, name);
        await report(flags, tick, `Published ${tick.id}.`);
      }),
  );

  onOne('pause', "stop a schedule's ticks").action((topic: string, name: string, flags: BusFlags) =>
    withBus(flags, async ({ admin }) => {
      await admin.pauseSchedule(topic, name);
      await report(flags, { paused: true }, `Paused ${name}. The ticks that pass meanwhile will not be published.`);
    }),
  );

  onOne('resume', "undo a schedule's pause").action((topic: string, name: string, flags: BusFlags) =>
    withBus(flags, async ({ admin }) => {
      await admin.resumeSchedule(topic, name);
      await report(flags, { paused: false }, `Resumed ${name}.`);
    }),
  );

  withConfirmFlags(onOne('delete', 'delete a schedule')).action(
    (topic: string, name: string, flags: BusFlags & ConfirmFlags) =>
      withBus(flags, async ({ admin }) => {
        const schedule = await admin.schedule(topic, name);
        const details = schedule.declared
          ? ['A process declares it, so it comes back when that code next starts.']
          : [];
        const action = `delete the schedule ${name} (${timingOf(schedule)})`;
        if (!(await confirmed(flags, { action, details, value: schedule }))) return;
        await admin.deleteSchedule(topic, name);
        await report(flags, { deleted: true }, `Deleted the schedule ${name}.`, ...details);
      }),
  );
}
