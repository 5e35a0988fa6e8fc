import { randomUUID } from 'node:crypto';
import { hostname, userInfo } from 'node:os';
import type { Group } from '../storage/group.js';
import { ConnectionError } from '../util/errors.js';
import { integer, keyName, shape, text } from '../util/options.js';
import { SingleFlight } from '../util/single-flight.js';
import { SECOND } from '../util/units.js';
import { type Namespace, readActions, StoredAction } from './store.js';

/** Something that an operator did. */
export interface Action {
  /** When it started, by the server's clock. */
  at: Date;
  /** Who did it, as the caller said. Nothing verifies it. */
  by: string;
  action:
    | 'cancel'
    | 'release'
    | 'retry-now'
    | 'skip'
    | 'publish'
    | 'correct'
    | 'redrive'
    | 'review'
    | 'purge'
    | 'erase'
    | 'pause'
    | 'resume'
    | 'replay'
    | 'delete-group'
    | 'delete-topic'
    | 'set-tenant'
    | 'run-schedule'
    | 'pause-schedule'
    | 'resume-schedule'
    | 'delete-schedule'
    | 'thresholds'
    | 'upgrade';
  /** Absent only for thresholds that apply to every topic. */
  topic?: string;
  group?: string;
  /** What was asked for, such as the filter and the note, as JSON. A list keeps its first ten items. */
  details: Record<string, unknown>;
  /** How many messages it touched, where that applies. */
  count?: number;
  /**
   * `'started'`: it is running. `'interrupted'`: its process has been silent for 30 seconds, and has probably died. It
   * may have touched more than `count` messages.
   */
  outcome: 'started' | 'done' | 'cancelled' | 'failed' | 'interrupted';
}

/** What every recorded action takes. */
export interface ActionOptions {
  /** Who to record as having done it. Default: `user@host`. */
  by?: string;
}

/** Picks from the record of actions. */
export interface ActionFilter {
  /** Default: any. */
  topic?: string;
  /** Default: any. */
  group?: string;
  /** Default 100. */
  limit?: number;
}

/** The work fills this in as it goes, and it is saved with the action. */
export interface Progress {
  count?: number;
  isCancelled?: boolean;
}

type Intent = Pick<Action, 'action' | 'topic' | 'group'> & Partial<Pick<Action, 'by' | 'details'>>;

type Fields = Omit<Action, 'at'>;

const LONGEST_LIST = 10;
/** As long as a worker's default lease, so that a failover or a blocked event loop does not pass for a death. */
const LONGEST_SILENCE = 30 * SECOND;

export const actionReaders = { by: text(200) };
export const readActionOptions = shape(actionReaders);
const readFilter = shape({ topic: keyName, group: keyName, limit: integer(1, 1000) });

export function currentUser(): string {
  try {
    return `${userInfo().username}@${hostname()}`;
  } catch {
    // A container's user may have a number and no name.
    return `${process.getuid?.()}@${hostname()}`;
  }
}

function abridged(details: object): Action['details'] {
  const shorten = (_: string, value: unknown): unknown =>
    Array.isArray(value) && value.length > LONGEST_LIST
      ? [...value.slice(0, LONGEST_LIST), `and ${value.length - LONGEST_LIST} more`]
      : value;
  return JSON.parse(JSON.stringify(details, shorten));
}

async function saveAfterOutage({ redis }: Namespace, save: () => Promise<void>): Promise<void> {
  const isOut = (error: unknown): boolean => error instanceof ConnectionError && !redis.closed.aborted;
  while (await save().then(() => false, isOut));
}

/** Records an action before it starts, every second while it runs, and when it ends. */
export async function recorded<T>(
  namespace: Namespace,
  { by = currentUser(), details = {}, ...intent }: Intent,
  work: (progress: Progress) => Promise<T>,
): Promise<T> {
  const json = JSON.stringify({ by, ...intent, details: abridged(details) });
  const stored = new StoredAction<Fields>(namespace, randomUUID(), json);
  const progress: Progress = {};
  const save = (outcome: Action['outcome']): Promise<void> =>
    stored.update({ count: progress.count, outcome }, outcome === 'started');
  await save('started');

  // Once the work has begun, its result matters more than a failure to note it.
  const saving = new SingleFlight();
  const timer = setInterval(() => saving.run(() => save('started').catch(() => {})), SECOND);
  let outcome: Action['outcome'] = 'failed';
  try {
    const result = await work(progress);
    outcome = progress.isCancelled ? 'cancelled' : 'done';
    return result;
  } finally {
    clearInterval(timer);
    await saving.running;
    // If an outage ended the work, the outcome cannot be saved now. It is saved once Redis is back.
    await save(outcome).catch(() => void saveAfterOutage(namespace, () => save(outcome)));
  }
}

/** As {@link recorded}, for a group that is given on each of its partitions. */
export function recordedOn<T>(groups: Group[], intent: Intent, work: (progress: Progress) => Promise<T>): Promise<T> {
  const { name, partition } = groups[0] as Group;
  return recorded(partition.topic, { ...intent, topic: partition.topic.name, group: name }, work);
}

export async function listActions(namespace: Namespace, filter: unknown): Promise<Action[]> {
  const { topic, group, limit = 100 } = readFilter(filter, 'actions');
  const actions: Action[] = [];
  for await (const { stored, startedAt, silentMs } of readActions<Fields>(namespace)) {
    const action = { at: startedAt, ...stored.fields };
    if (action.outcome === 'started' && silentMs >= LONGEST_SILENCE) action.outcome = 'interrupted';
    if ((!topic || action.topic === topic) && (!group || action.group === group)) actions.push(action);
    if (actions.length === limit) break;
  }
  return actions;
}

/** Changes the details of a topic's recorded actions. `rewrite` returns nothing for those that are to stay. */
export async function rewriteActions(
  namespace: Namespace,
  topic: string,
  rewrite: (details: Action['details']) => Action['details'] | undefined,
): Promise<void> {
  for await (const { stored } of readActions<Fields>(namespace)) {
    const { fields } = stored;
    const details = fields.topic === topic && rewrite(fields.details);
    if (details) await stored.update({ details });
  }
}
