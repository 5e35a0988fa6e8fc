import { createHash } from 'node:crypto';
import type { Group } from '../../storage/group.js';
import { partitionOfKey } from '../../storage/keys.js';
import { OptionError } from '../../util/errors.js';
import { listOf, oneOf, type Reader, refuse, shape, tenantName, text } from '../../util/options.js';

/**
 * Where a message is that a group has not settled. `'waiting'`: it could start, or has not been read. `'blocked'`: it is
 * behind another with its key, or its key is paused. `'running'`: a worker has it.
 */
export type MessageState = 'waiting' | 'blocked' | 'running' | 'retrying' | 'delayed';

/** Picks from a group's unsettled messages. All that is given must match. */
export interface MessageFilter {
  /** Default: any but `'delayed'`. */
  state?: MessageState;
  /** With no `tenant`, a list has every tenant's key of that name, and a change only that of messages with none. */
  key?: string;
  tenant?: string;
  id?: string;
  /** Up to 1,000, as a list gave them. */
  handles?: readonly string[];
  /** As a preview gave it. It leaves out what has come since. */
  snapshot?: string;
}

/** A group's name for a message, and the partition that has it. */
export interface Handle {
  ref: string;
  partition: number;
}

/** What tells the messages that a partition had at a preview from later ones; see `List.now` in list.lua. */
export interface Bound {
  id: string;
  time: number;
}

export interface Snapshot {
  /** Ties it to what was previewed. */
  fingerprint: string;
  count: number;
  /** By the index of the partition. One on which nothing was counted is left out. */
  bounds: Map<number, Bound>;
}

const MOST_HANDLES = 1000;

export const toHandle = ({ ref, partition }: Handle): string => `${ref}@${partition}`;

const readHandle: Reader<Handle> = (value, name) => {
  const [, ref, partition] = (typeof value === 'string' && /^(\d{1,19}-\d{1,19})@(\d{1,3})$/.exec(value)) || [];
  return ref ? { ref, partition: Number(partition) } : refuse(name, 'as a list of messages gave it', value);
};

const readHandles: Reader<Handle[]> = (value, name) => {
  if (Array.isArray(value) && value.length > MOST_HANDLES) throw new OptionError(`${name} takes up to ${MOST_HANDLES}`);
  return listOf(readHandle)(value, name);
};

export function encodeSnapshot({ fingerprint, count, bounds }: Snapshot): string {
  return [fingerprint, count, ...Array.from(bounds, ([index, { id, time }]) => `${index}_${id}_${time}`)].join('.');
}

const readSnapshot: Reader<Snapshot> = (value, name) => {
  const isValid =
    typeof value === 'string' && /^[\da-f]{12}\.\d{1,15}(\.\d{1,3}_\d{1,19}-\d{1,19}_\d{1,15}){0,256}$/.test(value);
  if (!isValid) return refuse(name, 'as a preview gave it', value);
  const [fingerprint = '', count, ...parts] = value.split('.');
  const bounds = parts
    .map((part) => part.split('_'))
    .map(([index, id = '', time]) => [Number(index), { id, time: Number(time) }] as const);
  return { fingerprint, count: Number(count), bounds: new Map(bounds) };
};

export const readFilter = shape({
  state: oneOf('waiting', 'blocked', 'running', 'retrying', 'delayed'),
  key: text(1024),
  tenant: tenantName,
  id: text(256),
  handles: readHandles,
  snapshot: readSnapshot,
});

export type Filter = ReturnType<typeof readFilter>;

export function fingerprintOf(groups: Group[], { state, key, tenant, id }: Filter): string {
  const { name, partition } = groups[0] as Group;
  const subject = [partition.topic.prefix, partition.topic.name, name, state, key, tenant, id];
  return createHash('sha256').update(JSON.stringify(subject)).digest('hex').slice(0, 12);
}

/** The group on the partition that a tenant, or a key that has none, sends its messages to. */
export function homeOf(groups: Group[], address: string): Group[] {
  const { partitions = 1 } = (groups[0] as Group).partition.topic.listing.settings;
  return groups.filter(({ partition }) => partition.index === partitionOfKey(address, partitions));
}
