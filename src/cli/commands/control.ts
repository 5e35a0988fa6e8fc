import type { Command } from 'commander';
import { nameOfKey } from '../../stats/blockers.js';
import { quoted } from '../../stats/tenants.js';
import { counted } from '../../util/units.js';
import { type BusFlags, busCommand, withBus } from '../connection.js';
import { type PointInTime, pointInTime, toDate } from '../flags.js';
import { type ConfirmFlags, confirmed, withConfirmFlags } from '../terminal/confirm.js';
import { report } from '../terminal/output.js';
import { whileShowing } from '../terminal/progress.js';
import { mentionOtherTenants } from './live/filter.js';

type PauseFlags = BusFlags & { key?: string; tenant?: string };

function subject(group: string, { key, tenant }: PauseFlags): string {
  if (key !== undefined) return `key ${nameOfKey({ key, tenant })} in ${group}`;
  return tenant === undefined ? group : `tenant ${quoted(tenant)} in ${group}`;
}

function setPaused(call: 'pause' | 'resume', topic: string, group: string, flags: PauseFlags): Promise<void> {
  const [{ key, tenant }, paused, name] = [flags, call === 'pause', subject(group, flags)];
  return withBus(flags, async ({ admin }) => {
    await admin[call](topic, group, { key, tenant });
    await report(flags, { paused }, paused ? `Paused ${name}. What is running will finish.` : `Resumed ${name}.`);
    // This comes last, since it searches the backlog and a pause may be urgent.
    await mentionOtherTenants(admin, topic, group, { key, tenant });
  });
}

export function addPauseAndResume(program: Command): void {
  busCommand(program, 'pause <topic> <group>', 'stop a group, a tenant or a key from starting messages')
    .option('--tenant <name>', 'pause only this tenant')
    .option('--key <key>', 'pause only this key')
    .action((topic: string, group: string, flags: PauseFlags) => setPaused('pause', topic, group, flags));
  busCommand(program, 'resume <topic> <group>', 'undo the pause of a group, a tenant or a key')
    .option('--tenant <name>', "undo this tenant's pause, and not the group's")
    .option('--key <key>', "undo this key's pause, and no other")
    .action((topic: string, group: string, flags: PauseFlags) => setPaused('resume', topic, group, flags));
}

export function addReplay(program: Command): void {
  withConfirmFlags(busCommand(program, 'replay <topic> <group>', 'make a group handle past messages again'))
    .option(
      '--since <time>',
      'start at a time, such as 2h (ago) or 2026-03-01T14:00Z (default: all history)',
      pointInTime,
    )
    .action((topic: string, group: string, flags: BusFlags & ConfirmFlags & { since?: PointInTime }) =>
      withBus(flags, async ({ admin }) => {
        const since = await toDate(flags.since, admin, topic);
        if (flags.dryRun || !flags.yes) {
          const expected = await whileShowing('Counting', admin.previewReplay(topic, group, since));
          const action = `make ${group} handle ${counted(expected, 'message')} again, and any more that it reads before then`;
          if (!(await confirmed(flags, { action, value: { count: expected } }))) return;
        }
        const replayed = await whileShowing('Going back', admin.replay(topic, group, since));
        await report(flags, { count: replayed }, `${group} will handle ${counted(replayed, 'message')} again.`);
      }),
    );
}
