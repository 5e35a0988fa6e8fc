import { randomUUID } from 'node:crypto';
import type { Obstacle } from '../../maintenance/trim.js';
import { toArguments } from '../../publish/append.js';
import type { Connection } from '../../redis/connection.js';
import type { Outgoing } from '../../storage/envelope.js';
import type { GroupList, Partition } from '../../storage/partition.js';
import { fromLua, type LuaList, ON_GROUP, ON_PARTITION, Script } from '../../storage/script.js';
import { AcklineError } from '../../util/errors.js';
import restoreLettersLua from './restore-letters.lua';
import stepLua from './step.lua';

/** A group as an outbox knows it. It gets the rows whose position is above its `startPosition`. */
export interface Recipient {
  name: string;
  created: number;
  start: string;
  startPosition: number;
}

/** How far an outbox has got with one partition. Redis and PostgreSQL each keep a copy. */
export interface Checkpoint {
  /** Random, and new with each step. */
  token: string;
  step: number;
  /** The position up to which Redis has the rows. It is below `last` while lost ones are published again. */
  sent: number;
  /** The highest position that a row has been given. */
  last: number;
  groups: Recipient[];
}

/** What became of some rows in one group. */
export interface RowReceipt {
  group: string;
  outcome: 'handled' | 'discarded' | 'dead' | 'redriven' | 'purged';
  rows: string[];
  ref?: string;
  letter?: object;
}

/** A step that Redis has taken, and PostgreSQL is to record. */
export interface Step {
  previous: string;
  checkpoint: Checkpoint;
  /** Whether a group has been created or deleted since the step before. */
  regrouped: boolean;
  /** The `rows` of its batch, or nothing if it had none. */
  rows: string;
  digest: string | undefined;
  newest: number | undefined;
  receipts: RowReceipt[];
}

export interface RelayedMessage {
  id: string;
  outgoing: Outgoing;
}

export interface RelayBatch {
  messages: RelayedMessage[];
  bytes: number;
  /** Names the rows that get a position in this step. It is kept with the checkpoint, and so is their digest. */
  rows: string;
  digest: string;
  /** When the newest of them was written, by PostgreSQL's clock. */
  newest: number;
  sent: number;
  last: number;
}

export interface StepRequest {
  outbox: string;
  /** `redriven` is the last step that brought news of a redrive. */
  known: Checkpoint & { redriven: number };
  batch?: RelayBatch;
  /** The token that Redis has in place of the known one, once it is certain that writes were lost. */
  replace?: string;
  /** The dead letters of all lost rows have just been put back, on the same socket. */
  hasLetters?: boolean;
}

interface PartitionState {
  revision: number;
  /** After a loss, Redis takes no row until it is told that the dead letters are back. */
  lacksLetters?: boolean;
}

export type StepResult = PartitionState &
  (
    | { status: 'stepped'; step: Step; more: boolean }
    /** Another call has taken the next step, `age` milliseconds ago. */
    | { status: 'ahead'; step: Step; age: number }
    | { status: 'unchanged'; obstacle?: Obstacle; maxmemory?: number }
    /** Either the known checkpoint is out of date, or Redis has lost something. */
    | { status: 'mismatch'; found: string; absent: string[] }
  );

interface RawStep {
  checkpoint: Omit<Checkpoint, 'groups'> &
    Pick<Step, 'previous' | 'regrouped' | 'digest' | 'newest'> & { groups: LuaList<Recipient> };
  rows: string;
  receipts: LuaList<string>;
}

type RawResult = PartitionState & { groups: GroupList } & (
    | ({ status: 'stepped'; more: boolean } & RawStep)
    | ({ status: 'ahead'; age: number } & RawStep)
    | { status: 'unchanged'; obstacle?: Obstacle; maxmemory?: number }
    | { status: 'mismatch'; found: string; absent: LuaList<string> }
    | { status: 'stale-groups'; absent?: string[] }
    | { status: 'searching'; group: string; after: string }
  );

const STEP = new Script<RawResult>(ON_PARTITION, stepLua, 'take');
const RESTORE_LETTERS = new Script<{ restored: boolean }>(ON_GROUP, restoreLettersLua, 'letters');

/** The keys of each group that outbox-groups.lua reads, in its order. */
const KEYS_PER_GROUP = ['state', 'bodies', 'ages', 'dead'] as const;

/** Whether a topic, a partition or a group has been lost or deleted. */
export const isNotFound = (error: unknown): boolean => error instanceof AcklineError && error.code === 'NOT_FOUND';

function toStep({ checkpoint, rows, receipts }: RawStep): Step {
  const { previous, regrouped, digest, newest, token, step, sent, last, groups } = checkpoint;
  return {
    previous,
    regrouped,
    checkpoint: { token, step, sent, last, groups: fromLua(groups) },
    rows,
    digest,
    newest,
    receipts: fromLua(receipts).map((json) => JSON.parse(json)),
  };
}

/** Each field is named, since a caller's batch also holds the rows that it was made from. */
function summaryOf({ bytes, rows, digest, newest, sent, last }: RelayBatch): Omit<RelayBatch, 'messages'> {
  return { bytes, rows, digest, newest, sent, last };
}

/** Takes the step that follows the known checkpoint, if Redis is at that checkpoint and there is anything to do. */
export async function takeStep(
  partition: Partition,
  connection: Connection,
  { batch, ...request }: StepRequest,
): Promise<StepResult> {
  const args = batch && toArguments(batch.messages);
  const searched: Record<string, string> = Object.create(null);
  for (;;) {
    const names = [...new Set([...partition.groups, ...request.known.groups.map(({ name }) => name)])];
    const keys = names.flatMap((name) => KEYS_PER_GROUP.map((key) => partition.keys.ofGroup(key, name)));
    const header = {
      ...request,
      names,
      searched,
      token: randomUUID(),
      batch: batch && summaryOf(batch),
    };
    const { result } = await partition.call(connection, STEP, header, keys, args);
    partition.noteGroups(result.groups);

    if (result.status === 'searching') searched[result.group] = result.after;
    else if (result.status === 'stale-groups') await (result.absent && partition.restore());
    else if (result.status === 'mismatch') return { ...result, absent: fromLua(result.absent) };
    else return result.status === 'unchanged' ? result : { ...result, step: toStep(result) };
  }
}

/** A dead letter as its receipt described it, and its message. */
export interface LostLetter extends RelayedMessage {
  ref: string;
  letter: object;
}

/** Returns false, with nothing done, unless Redis is at the checkpoint and PostgreSQL has heard of every redrive. */
export async function restoreLetters(
  partition: Partition,
  name: string,
  connection: Connection,
  { outbox, known }: StepRequest,
  lost: LostLetter[],
): Promise<boolean> {
  const request = {
    group: name,
    outbox,
    token: known.token,
    letters: lost.map(({ ref, letter }) => ({ ref, letter })),
  };
  const keys = partition.groupKeys(name);
  try {
    return (await partition.call(connection, RESTORE_LETTERS, request, keys, toArguments(lost))).result.restored;
  } catch (error) {
    // The next step finds out what has become of the group.
    if (isNotFound(error)) return false;
    throw error;
  }
}
