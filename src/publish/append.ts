import type { Reserve } from '../maintenance/trim.js';
import type { Argument, Connection } from '../redis/connection.js';
import type { Outgoing } from '../storage/envelope.js';
import type { Partition } from '../storage/partition.js';
import { type LuaList, ON_PARTITION, Script } from '../storage/script.js';
import publishLua from './publish.lua';

export interface BatchHeader {
  producer: string;
  seq: number;
  bytes: number;
  /** For how many milliseconds the batch may yet be sent again. */
  resendFor: number;
  /** How many replicas the confirm waits for, to be stored as the topic's level. */
  replicas: number | undefined;
  /** `'auto'` chose `replicas`, so Redis refuses the batch as `'weak'` if the topic's stored level is higher. */
  auto: boolean;
  reserve: Reserve;
  /**
   * An earlier copy of a batch may still be on its way. If there is no room, Redis closes the producer, so that the copy
   * can never be written and its messages are free to go in another order.
   */
  closeIfFull: true | undefined;
  /** It adds no message, so it needs no room. */
  onlyCancels?: true;
}

export type BatchResult =
  /** `dueIn` is the milliseconds until the partition's next delayed message is due. */
  | { status: 'written'; duplicates: LuaList<number>; dueIn?: number }
  | { status: 'full'; isClosed?: true }
  | { status: 'weak'; replicas: number }
  /** Not the producer's next batch, or the producer was closed: either way it never will be written. */
  | { status: 'gap' | 'closed' };

const PUBLISH = new Script<BatchResult>(ON_PARTITION, publishLua, 'batch', { addsMessages: true });
const CANCEL = new Script<BatchResult>(ON_PARTITION, publishLua, 'batch');

/** An argument costs both sides far more than an item of a JSON list, so only the data gets one of its own. */
export function toArguments(messages: readonly { id: string | undefined; outgoing: Outgoing }[]): Argument[] {
  const args: Argument[] = [''];
  const [ids, keys, extras]: [string[], string[], string[]] = [[], [], []];
  for (const { id = '', outgoing } of messages) {
    if (outgoing.key) padTo(keys, ids.length, '').push(outgoing.key);
    if (outgoing.extras) padTo(extras, ids.length, 'false').push(outgoing.extras);
    ids.push(id);
    args.push(outgoing.payload);
  }
  args[0] = `{"ids":${JSON.stringify(ids)},"keys":${JSON.stringify(keys)},"extras":[${extras.join()}]}`;
  return args;
}

function padTo(list: string[], length: number, filler: string): string[] {
  while (list.length < length) list.push(filler);
  return list;
}

export async function appendBatch(
  partition: Partition,
  connection: Connection,
  header: BatchHeader,
  args: readonly Argument[],
): Promise<BatchResult> {
  return (await partition.call(connection, header.onlyCancels ? CANCEL : PUBLISH, header, [], args)).result;
}
