import { DEFAULT_TIMEOUT } from '../publish/draft.js';
import { Holdup } from '../publish/holdup.js';
import type { Catalog } from '../storage/catalog.js';
import type { Partition } from '../storage/partition.js';
import { ON_SCHEDULES, scheduleKeys } from '../storage/schedule-keys.js';
import { fromLua, type LuaList, Query, Script } from '../storage/script.js';
import type { StoredTopic } from '../storage/stored-topic.js';
import { NotFoundError, OptionError, TimeoutError } from '../util/errors.js';
import { integer, keyName, shape } from '../util/options.js';
import controlsLua from './controls.lua';
import { type Durably, untilDone, writeDurably } from './durable.js';
import { type Copy, type Located, locate } from './locate.js';
import { finishMove } from './move.js';
import { type Schedule, type StoredSchedule, toSchedule, type WithMessage } from './stored.js';
import { type Tick, TickBatch } from './ticks.js';
import { timetableOf } from './timing.js';

/** Which page of a topic's schedules to read. */
export interface SchedulePageOptions {
  /** The `next` of the page before. Default: the first page. */
  cursor?: string;
  /** Up to 1,000. Default 100. */
  limit?: number;
}

/** Some of a topic's schedules, in the order of their names. */
export interface SchedulePage {
  schedules: Schedule[];
  /** The cursor of the next page, if there is one. */
  next: string | undefined;
}

const LIST = new Query<{ schedules: LuaList<StoredSchedule> }>(ON_SCHEDULES, controlsLua, 'list');
const SET_PAUSED = new Script<{ isActive?: boolean; wasSet?: boolean }>(ON_SCHEDULES, controlsLua, 'set_paused');
const REMOVE = new Script<unknown>(ON_SCHEDULES, controlsLua, 'remove');
const REMOVE_DURABLY = new Script<Durably<object>>(ON_SCHEDULES, controlsLua, 'remove_durably');

const readPageOptions = shape({ cursor: keyName, limit: integer(1, 1000) });

async function run<Result>(partition: Partition, script: Script<Result>, request: object): Promise<Result> {
  return (await partition.run(script, request, scheduleKeys(partition))).result;
}

export async function requireSchedule(
  topic: StoredTopic,
  name: string,
  withMessage = false,
): Promise<[Located, ...Located[]]> {
  const [first, ...others] = await locate(topic, name, withMessage);
  if (!first) throw new NotFoundError(`Topic "${topic.name}" has no schedule "${name}"`);
  return [first, ...others];
}

export async function readForFiring(topic: StoredTopic, name: string): Promise<Located<WithMessage>> {
  return (await requireSchedule(topic, name, true))[0] as Located<WithMessage>;
}

export async function listSchedules(topic: StoredTopic, options: unknown): Promise<SchedulePage> {
  const { cursor, limit = 100 } = readPageOptions(options, 'schedules');
  const request = { after: cursor, limit: limit + 1 };
  const parts = await Promise.all(topic.partitions.map((partition) => run(partition, LIST, request)));
  // Redis orders names by their bytes, and the cursor has to agree with it.
  const all = parts
    .flatMap((part) => fromLua(part.schedules))
    .sort((a, b) => Buffer.compare(Buffer.from(a.name), Buffer.from(b.name)));
  const schedules = all.slice(0, limit).map((stored) => toSchedule(topic.name, stored));
  return { schedules, next: all.length > limit ? schedules.at(-1)?.name : undefined };
}

/**
 * A move takes the pause along from the active copy, so a change to that one holds. In the middle of a move there is
 * none, and the change is repeated until every copy is found to have it already.
 */
async function setPaused(found: Located, requestFor: (copy: Located) => object): Promise<void> {
  const change = (copy: Located) => run(copy.partition, SET_PAUSED, { name: copy.schedule.name, ...requestFor(copy) });
  if ((await change(found)).isActive) return;
  for (;;) {
    const copies = await locate(found.partition.topic, found.schedule.name);
    const results = await Promise.all(copies.map(change));
    if (results.some(({ isActive }) => isActive) || results.every(({ wasSet }) => wasSet)) return;
  }
}

export function pauseSchedule(found: Located): Promise<void> {
  return setPaused(found, () => ({ paused: true }));
}

/** The ticks that passed during the pause are not published. */
export function resumeSchedule(found: Located): Promise<void> {
  return setPaused(found, ({ schedule: { timing }, resumeFrom }) => ({
    timing,
    next: timetableOf(JSON.parse(timing)).after(resumeFrom),
  }));
}

/**
 * A process that declares the schedule may be moving it to any partition, as after a rollback. So it is deleted from all
 * of them, and each keeps a mark that refuses a copy which comes later. A kept one moves only by a new declaration.
 */
async function remove(found: Copy, removeFrom: (partition: Partition, request: object) => unknown): Promise<void> {
  const { name, keep } = found.schedule;
  const partitions = keep ? [found.partition] : found.partition.topic.partitions;
  await Promise.all(partitions.map((partition) => removeFrom(partition, { name, isDeclared: !keep })));
}

/** It waits for no replica, since an operator must be able to stop a schedule on a server that can confirm nothing. */
export function removeSchedule(found: Copy): Promise<void> {
  return remove(found, (partition, request) => run(partition, REMOVE, request));
}

export function removeDurably(catalog: Catalog, found: Copy): Promise<void> {
  return remove(found, (partition, request) =>
    untilDone(partition, DEFAULT_TIMEOUT, () => writeDurably(catalog, partition, REMOVE_DURABLY, request)),
  );
}

/** Publishes the schedule's message once more. A resend adds nothing, since the topic remembers the id. */
export function runNow(catalog: Catalog, topic: StoredTopic, found: Located<WithMessage>): Promise<Tick> {
  return untilDone(found.partition, DEFAULT_TIMEOUT, async () => {
    const { partition, schedule, skew } = await readForFiring(topic, found.schedule.name);
    const batch = new TickBatch(partition, skew);
    const tick = batch.addExtra(schedule, found.wall);
    if ((await batch.fire(catalog)).status === 'fired') return tick;
    throw new Holdup(new TimeoutError("The server's clock keeps stepping"));
  });
}

/** Publishes the next tick now, and not again when its time comes. */
export async function fireNext(catalog: Catalog, topic: StoredTopic, name: string): Promise<Tick> {
  for (;;) {
    const { partition, schedule, skew } = await readForFiring(topic, name);
    if (schedule.suspended) {
      await untilDone(partition, DEFAULT_TIMEOUT, () => finishMove(catalog, topic, name));
      continue;
    }
    if (schedule.paused) throw new OptionError(`Schedule "${name}" is paused, so it has no next tick`);
    const batch = new TickBatch(partition, skew);
    const tick = batch.addDue({ ...schedule, owedUntil: schedule.next }, schedule.next);
    const { status } = await untilDone(partition, DEFAULT_TIMEOUT, () => batch.fire(catalog));
    if (tick && status === 'fired') return tick;
  }
}
