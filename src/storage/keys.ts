import { slotOf } from '../redis/slots.js';
import { OptionError } from '../util/errors.js';

/** The version of the keys in Redis. The envelope and the PostgreSQL schema each have their own. */
export const FORMAT = 2;

export const PARTITION_KEYS = [
  'meta',
  'log',
  'marks',
  'wakeUp',
  'arrivals',
  'delayed',
  'timers',
  'dedup',
  'producers',
  'groups',
  'receipts',
  'tracked',
] as const;

export const GROUP_KEYS = [
  'state',
  'workers',
  'idle',
  'ready',
  'suspects',
  'retries',
  'unqueued',
  'keyQueues',
  'queueLengths',
  'pausedKeys',
  'idempotencyQueues',
  'handledKeys',
  'records',
  'bodies',
  'ages',
  'letters',
  'dead',
  'discarded',
  'unreviewed',
  'causes',
  'holds',
  'tenants',
  'lanes',
  'turns',
  'running',
  'tenantTimers',
  'tenantAges',
  'tenantExpiry',
  'jobs',
  'resultExpiry',
  'onDead',
] as const;

export type PartitionKey = (typeof PARTITION_KEYS)[number];
export type GroupKey = (typeof GROUP_KEYS)[number];

/** What a key ends with in Redis, where that differs from its name in the code. */
const STORED_NAMES: Partial<Record<PartitionKey | GroupKey, string>> = {
  wakeUp: 'bell',
  suspects: 'suspected',
  keyQueues: 'lines',
  idempotencyQueues: 'twins',
  handledKeys: 'seen',
};

export const topicsKey = (prefix: string): string => `${prefix}:topics`;

/** Redis shares channels among its databases, so each but the first is named. No prefix has a `#` in it. */
export const broadcastChannel = (prefix: string, database: number, name: string): string =>
  `${prefix}:channel${database > 0 ? `#${database}` : ''}:${name}`;

/** The start of each worker's presence channel, which ends with the worker's name. */
export const presenceChannels = (prefix: string): string => `${prefix}:worker:`;

/** Where a bus hears the answers to its requests. `Partition.channel` in partition.lua builds the same name. */
export const askerChannel = (prefix: string, asker: string): string => `${prefix}:asker:${asker}`;

/** Any client can work this out: it is `CLUSTER KEYSLOT` of the key, modulo the number of partitions. */
export const partitionOfKey = (key: string, partitions: number): number => slotOf(key) % partitions;

/** The hash tag that puts other keys in the slot of an existing one. */
export function hashTagOf(stream: string): string {
  const tag = /^[^{]*\{([^}]+)\}/.exec(stream)?.[1] ?? stream;
  if (tag.includes('}')) {
    throw new OptionError(`The stream ${JSON.stringify(stream)} cannot be adopted: its braces form no hash tag`);
  }
  return tag;
}

/** The keys of one partition, which all share a hash tag. */
export class Keys {
  /** What they all start with, apart from an adopted stream. */
  readonly base: string;
  readonly #stream: string | undefined;

  constructor(prefix: string, topic: string, index: number, stream?: string) {
    this.base = stream ? `${prefix}:{${hashTagOf(stream)}}:adopted:${topic}:` : `${prefix}:{${topic}:${index}}:`;
    this.#stream = stream;
  }

  of(name: PartitionKey): string {
    return (name === 'log' && this.#stream) || this.base + (STORED_NAMES[name] ?? name);
  }

  ofGroup(name: GroupKey, group: string): string {
    return `${this.base}${STORED_NAMES[name] ?? name}:${group}`;
  }

  held(worker: string): string {
    return `${this.base}held:${worker}`;
  }

  interrupt(process: string): string {
    return `${this.base}interrupt:${process}`;
  }
}

export const MONITOR_KEYS = ['state', 'alerts', 'events', 'thresholds'] as const;

/** The monitor's keys share a hash tag that no partition has. */
export const monitorKey = (prefix: string, name: (typeof MONITOR_KEYS)[number]): string =>
  `${prefix}:{monitor}:${name}`;

/** No topic or group has a `|` in its name, so no two of them share a key. */
export const historyKey = (prefix: string, topic: string, group: string): string =>
  `${prefix}:{monitor}:history:${topic}|${group}`;
