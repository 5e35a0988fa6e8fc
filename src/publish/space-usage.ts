import type { GroupHolding, Usage } from '../maintenance/trim.js';
import type { Partition } from '../storage/partition.js';
import { formatSize } from '../util/units.js';

/** What a partition still stores after everything that may be freed has been. */
export interface PartitionUsage extends Usage {
  partition: Partition;
  groups: GroupHolding[];
}

/** Something that takes up space. In its description, the size goes between `who` and `what`. */
interface SpaceUse {
  who: string;
  bytes: number;
  what: string;
}

function usesByGroups({ groups, neededBy, streamBytes, partition }: PartitionUsage): SpaceUse[] {
  return groups.flatMap(({ group, backlog, failures, idempotency, steps, results }) => {
    const who = `Group "${group}" holds`;
    // Entries that a group has read and not settled keep the stream from being trimmed, as unread ones do.
    const pinned = group === neededBy && partition.limits.trims ? streamBytes : 0;
    return [
      { who, bytes: Math.max(backlog, pinned), what: 'of backlog: start or speed up its workers, or delete it' },
      {
        who,
        bytes: failures,
        what: 'of retries, dead letters and discards: fix what fails, then redrive or purge them',
      },
      { who, bytes: idempotency, what: 'of idempotency keys: shorten its idempotency.window' },
      { who, bytes: steps, what: 'of saved steps and checkpoints: let those jobs finish, or purge their letters' },
      { who, bytes: results, what: 'of results: give tracked messages and requests a shorter track' },
    ];
  });
}

/** The stream's entries, where something other than one of Ackline's groups keeps them. */
function usesOfStream({ groups, neededBy, streamBytes: bytes, partition }: PartitionUsage): SpaceUse[] {
  if (!partition.limits.trims) {
    const settled = bytes - Math.max(0, ...groups.map(({ backlog }) => backlog));
    const what = 'of entries, and is trimmed only if asked: give the topic a history';
    return [{ who: 'The adopted stream holds', bytes: settled, what }];
  }
  if (neededBy && !partition.groups.includes(neededBy)) {
    const who = `The stream's group "${neededBy}", which is not Ackline's, holds`;
    return [{ who, bytes, what: 'of entries: let that group catch up, or destroy it' }];
  }
  if (groups.length > 0) return [];
  return [{ who: 'It has no group, so its', bytes, what: 'of messages are never settled: subscribe to it' }];
}

function usesIn(usage: PartitionUsage): SpaceUse[] {
  const { delayedBytes, idBytes, receiptBytes, scheduleBytes } = usage;
  return [
    ...usesOfStream(usage),
    ...usesByGroups(usage),
    { who: 'Delayed messages hold', bytes: delayedBytes, what: 'until they are due: delay fewer, or for less long' },
    { who: 'Remembered ids hold', bytes: idBytes, what: "for the topic's dedupWindow: shorten it" },
    { who: 'Receipts for the outbox hold', bytes: receiptBytes, what: 'until a relay collects them: start the relay' },
    { who: 'Schedules hold', bytes: scheduleBytes, what: 'until they are deleted: delete some, or shrink their data' },
  ];
}

/** Says what holds the most in these partitions of one topic, and what to do about it. */
export function describeLargestUse(usages: PartitionUsage[]): string {
  const totals = new Map<string, SpaceUse>();
  for (const { who, bytes, what } of usages.flatMap(usesIn)) {
    totals.set(who + what, { who, what, bytes: bytes + (totals.get(who + what)?.bytes ?? 0) });
  }
  const { who, bytes, what } = [...totals.values()].reduce((a, b) => (b.bytes > a.bytes ? b : a));
  return `${who} ${formatSize(bytes)} ${what}`;
}
