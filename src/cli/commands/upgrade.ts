import type { Command } from 'commander';
import { counted } from '../../util/units.js';
import { type BusFlags, busCommand, withBus } from '../connection.js';
import { type ConfirmFlags, confirmed, withConfirmFlags } from '../terminal/confirm.js';
import { report } from '../terminal/output.js';

export function addUpgrade(program: Command): void {
  withConfirmFlags(
    busCommand(program, 'upgrade [topic]', 'upgrade topics that an older version of Ackline has stored'),
  ).action((topic: string | undefined, flags: BusFlags & ConfirmFlags) =>
    withBus(flags, async ({ admin }) => {
      const outdated = await admin.previewUpgrade(topic);
      if (outdated.length === 0) {
        return report(flags, flags.dryRun ? outdated : { upgraded: [] }, 'There is nothing to upgrade.');
      }
      const action = `upgrade ${counted(outdated.length, 'topic')}, and shut the older Ackline out for good`;
      const details = outdated.flatMap(({ topic: name, alive }) => [
        `  ${name}`,
        ...alive.map((sign) => `    still alive: ${sign}`),
      ]);
      if (!(await confirmed(flags, { action, details, value: outdated }))) return;

      const upgraded: string[] = [];
      for (const { topic: name } of outdated) upgraded.push(...(await admin.upgrade(name)));
      await report(flags, { upgraded }, `Upgraded ${counted(upgraded.length, 'topic')}.`);
    }),
  );
}
