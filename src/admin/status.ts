import type { Failure } from '../core/failure.js';
import type { Reason } from '../core/outcome.js';
import { validate } from '../core/schema.js';
import type { Topic } from '../core/topic.js';
import type { Group } from '../storage/group.js';
import { originOf, partitionOfId } from '../storage/producer-id.js';
import { type StoredWork, toSavedWork } from '../storage/saved.js';
import { fromLua, type LuaList, ON_GROUP, Query } from '../storage/script.js';
import { AcklineError, MessageError, messageOf } from '../util/errors.js';
import { positionsOf } from './search.js';
import statusLua from './status.lua';

/** How a tracked message stands in one group. */
export interface Status<Result = unknown, Checkpoint = unknown> {
  /** `'unknown'`: it was not tracked, was cancelled or erased, or its time to be kept is over. */
  state: 'waiting' | 'running' | 'retrying' | 'handled' | 'dead' | 'discarded' | 'expired' | 'unknown';
  /** What its handler last passed to `save`, until it is handled. */
  checkpoint?: Checkpoint;
  /** What its handler returned. */
  result?: Result;
  /** Its last failure or, once it is handled, why it has no `result`. */
  error?: Failure;
  /** Why it is a dead letter or a discard. */
  reason?: Reason;
}

/** What Redis has under an id. With neither an outcome, a ref nor `isUnread`, it has nothing. */
export interface Lookup {
  /** The JSON of a `Status`, once the message has ended. */
  outcome?: string;
  ref?: string;
  isUnread?: true;
  saved?: StoredWork;
}

const OF_IDS = new Query<{ found: LuaList<Lookup> }>(ON_GROUP, statusLua, 'of_ids');

const MOST_IDS = 200;

export async function lookUp(group: Group, ids: string[], checkpoints = false): Promise<Lookup[]> {
  const found: Lookup[] = [];
  while (found.length < ids.length) {
    const { result } = await group.run(OF_IDS, { ids: ids.slice(found.length, found.length + MOST_IDS), checkpoints });
    found.push(...fromLua(result.found));
  }
  return found;
}

/** A status as it is stored, with no schema applied. */
export async function statusIn(group: Group, id: string): Promise<Status> {
  for (let gone: string | undefined; ; ) {
    const [{ outcome, ref, isUnread, saved }] = (await lookUp(group, [id], true)) as [Lookup];
    const { steps: _, ...progress } = toSavedWork(saved);
    if (outcome) return { ...JSON.parse(outcome), ...progress };
    if (!ref || ref === gone) return { state: isUnread ? 'waiting' : 'unknown' };

    const [position] = await positionsOf(group, ref, false);
    if (position && position.state !== 'dead' && position.state !== 'discarded') {
      const state = position.state === 'in-flight' ? 'running' : position.state === 'retrying' ? 'retrying' : 'waiting';
      const last = position.history?.at(-1);
      return { state, ...progress, ...(last && { error: { name: last.name, message: last.message } }) };
    }
    // It has ended between the two calls.
    gone = ref;
  }
}

/** The result of a handled message, as the topic's schema gives it. */
export async function checkResult({ result: schema }: Topic, { result, error }: Status): Promise<unknown> {
  if (error) throw new MessageError(`The message was handled, but has no result. ${error.message}`, 'INVALID_DATA');
  try {
    return schema ? await validate(schema, result) : result;
  } catch (cause) {
    const problem = cause instanceof AcklineError ? cause.message : `The schema threw: ${messageOf(cause)}`;
    throw new MessageError(`The message was handled, but its result is refused. ${problem}`, 'SCHEMA_MISMATCH', {
      cause,
    });
  }
}

export async function readStatus(topic: Topic, groups: Group[], id: string): Promise<Status> {
  // Only an id that Ackline made tells its partition, since a key or a tenant may have picked that.
  const count = groups[0]?.partition.topic.listing.settings.partitions ?? 1;
  const candidates = originOf(id)
    ? groups.filter(({ partition }) => partition.index === partitionOfId(id, count))
    : groups;
  const found = await Promise.all(candidates.map((group) => statusIn(group, id)));
  const status = found.find(({ state }) => state !== 'unknown') ?? { state: 'unknown' };
  if (status.state !== 'handled' || status.result === undefined) return status;
  return checkResult(topic, status).then(
    (result) => ({ ...status, result }),
    ({ name, message }: Error) => ({ state: 'handled', error: { name, message } }),
  );
}
