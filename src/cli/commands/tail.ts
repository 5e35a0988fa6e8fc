import type { Command } from 'commander';
import { toJsonLine } from '../../index.js';
import { type BusFlags, busCommand, withBus } from '../connection.js';
import { type PointInTime, pointInTime, toDate, wholeNumber } from '../flags.js';
import { print, remark } from '../terminal/output.js';
import { interruption } from '../terminal/process.js';
import { messageLine } from '../views/messages.js';

interface TailFlags extends BusFlags {
  since?: PointInTime;
  key?: string;
  tenant?: string;
  limit?: number;
}

export function addTail(program: Command): void {
  busCommand(program, 'tail <topic>', 'print new messages as they come, without affecting any group')
    .option('--since <time>', 'start in history at a time, such as 2h (ago) or 2026-03-01T14:00Z', pointInTime)
    .option('--key <key>', 'only messages with this key')
    .option('--tenant <tenant>', 'only messages of this tenant')
    .option('--limit <count>', 'stop after this many messages', wholeNumber)
    .action((topic: string, flags: TailFlags) =>
      withBus(flags, async (bus) => {
        const onReady = (): void => remark(`Following ${topic}. Stop with Ctrl-C.`);
        let left = flags.limit ?? Infinity;
        if (left === 0) return;
        const from = await toDate(flags.since, bus.admin, topic);
        for await (const message of bus.admin.redacted.tail(topic, { from, signal: interruption(), onReady })) {
          if (flags.key !== undefined && message.key !== flags.key) continue;
          if (flags.tenant !== undefined && message.tenant !== flags.tenant) continue;
          await print(flags.json ? toJsonLine(message) : messageLine(message));
          if (--left === 0) return;
        }
      }),
    );
}
