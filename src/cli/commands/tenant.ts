import { type Command, Option } from 'commander';
import type { TenantSettings } from '../../index.js';
import { type BusFlags, busCommand, withBus } from '../connection.js';
import { type Rate, rate, wholeNumber } from '../flags.js';
import { report } from '../terminal/output.js';
import { tenantView } from '../views/tenants.js';

interface Flags extends BusFlags {
  weight?: number | 'inherit';
  concurrency?: number | 'inherit';
  rate?: Rate | 'inherit';
  reset?: true;
}

const orInherit =
  <T>(parse: (text: string) => T) =>
  (text: string): T | 'inherit' =>
    text === 'inherit' ? text : parse(text);

function changesIn({ weight, concurrency, rate: rateLimit }: Flags): TenantSettings {
  const given = Object.entries({ weight, concurrency, rateLimit }).filter(([, value]) => value !== undefined);
  return Object.fromEntries(given.map(([name, value]) => [name, value === 'inherit' ? null : value]));
}

export function addTenant(program: Command): void {
  busCommand(program, 'tenant <topic> <group> <tenant>', 'show a tenant, or change its weight and limits')
    .optionsGroup('Changes (the value "inherit" goes back to the default of the group):')
    .option('--weight <count>', 'its share of handler time, from 1 to 1000', orInherit(wholeNumber))
    .option('--concurrency <count>', 'how many of its messages may run at once', orInherit(wholeNumber))
    .option('--rate <rate>', 'how many may start in a period, such as 50/1s', orInherit(rate))
    .addOption(
      new Option('--reset', 'set all three back to their defaults').conflicts(['weight', 'concurrency', 'rate']),
    )
    .action((topic: string, group: string, name: string, flags: Flags) =>
      withBus(flags, async ({ admin }) => {
        const changes = changesIn(flags);
        if (flags.reset) await admin.setTenant(topic, group, name, null);
        else if (Object.keys(changes).length > 0) await admin.setTenant(topic, group, name, changes);
        const tenant = await admin.tenant(topic, group, name);
        await report(flags, tenant, ...tenantView(tenant));
      }),
    );
}
