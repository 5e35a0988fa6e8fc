import { toArguments } from '../publish/append.js';
import { isOutOfMemory } from '../redis/errors.js';
import type { Catalog } from '../storage/catalog.js';
import { type Draft, encode, type Outgoing } from '../storage/envelope.js';
import type { Partition } from '../storage/partition.js';
import { ON_SCHEDULES } from '../storage/schedule-keys.js';
import { Script } from '../storage/script.js';
import { KB } from '../util/units.js';
import { type Durably, holdupForRoom, writeDurably } from './durable.js';
import { type Missed, type StoredSchedule, unpackDraft, type WithMessage } from './stored.js';
import tickLua from './tick.lua';
import type { Timetable } from './timetable.js';
import { timetableOf } from './timing.js';

/** A message that a schedule has published. */
export interface Tick {
  id: string;
  scheduledAt: Date;
}

/** How a schedule moves on, if it is still at `version`. `first` and `last` are of the ticks that it publishes. */
interface Advance {
  name: string;
  version: string;
  next: number;
  first?: number;
  last?: number;
}

/** With `'changed'` nothing is written. It names the schedules that have changed, or none if the clock has stepped. */
type Fired = { status: 'fired' | 'changed' | 'full'; changed?: string[] };

const FIRE = new Script<Durably<Fired>>(ON_SCHEDULES, tickLua, 'fire', { addsMessages: true });

const MOST_MADE_UP: Record<Missed, number> = { latest: 1, all: 1000, skip: 0 };
/** A tick that is no later than this is on time, even if the process that finds it has only just started. */
const ON_TIME = 250;
const BATCH_COUNT = 500;
const BATCH_BYTES = 512 * KB;

/** Every tick that a schedule is going to publish, without end. */
function* ticksOf({ next, owedUntil, runningSince, missed }: StoredSchedule, times: Timetable): Generator<number> {
  let tick = next;
  for (; tick <= owedUntil; tick = times.after(tick)) yield tick;

  const missedUntil = runningSince - ON_TIME;
  if (tick < missedUntil) {
    const madeUp: number[] = [];
    for (let time = times.before(missedUntil); time >= tick && madeUp.length < MOST_MADE_UP[missed]; ) {
      madeUp.unshift(time);
      time = times.before(time);
    }
    yield* madeUp;
    tick = times.after(missedUntil - 1);
  }
  for (; ; tick = times.after(tick)) yield tick;
}

/** Ticks that one script publishes, as it advances their schedules. It does all of that or none. */
export class TickBatch {
  readonly advances: Advance[] = [];
  readonly #partition: Partition;
  readonly #skew: number;
  readonly #maxBytes: number;
  readonly #messages: { id: string; outgoing: Outgoing }[] = [];
  #bytes = 0;

  /** `skew` is what the partition had when the schedules were read. */
  constructor(partition: Partition, skew: number) {
    this.#partition = partition;
    this.#skew = skew;
    this.#maxBytes = Math.min(BATCH_BYTES, partition.limits.maxBytes / 16);
  }

  get isFull(): boolean {
    return this.#messages.length >= BATCH_COUNT || this.#bytes >= this.#maxBytes;
  }

  /** Adds a schedule's ticks up to a time, as far as they fit, and returns the last of them. */
  addDue(schedule: WithMessage, time: number): Tick | undefined {
    const times = timetableOf(JSON.parse(schedule.timing));
    const advance: Advance = { name: schedule.name, version: schedule.version, next: times.after(time) };
    const draft = unpackDraft(schedule.message);
    let last: Tick | undefined;
    for (const tick of schedule.hasJumped ? [] : ticksOf(schedule, times)) {
      advance.next = tick;
      if (tick > time || this.isFull) break;
      last = this.#add(schedule.name, draft, tick);
      advance.first ??= tick;
      advance.last = tick;
    }
    this.advances.push(advance);
    return last;
  }

  /** Adds a message that is outside the timetable, and leaves the schedule where it is. */
  addExtra({ name, message }: WithMessage, time: number): Tick {
    return this.#add(name, unpackDraft(message), time, ':manual');
  }

  /** Throws a `Holdup` if there is no room. */
  async fire(catalog: Catalog): Promise<Fired> {
    const request = { skew: this.#skew, bytes: this.#bytes, advances: this.advances };
    const args = toArguments(this.#messages);
    const result = await writeDurably<Fired>(catalog, this.#partition, FIRE, request, args).catch((error): Fired => {
      if (!isOutOfMemory(error)) throw error;
      return { status: 'full' };
    });
    if (result.status === 'full') throw await holdupForRoom(catalog, this.#partition, this.#bytes);
    return result;
  }

  #add(name: string, draft: Draft, time: number, suffix = ''): Tick {
    const scheduledAt = new Date(time);
    const id = `${name}@${scheduledAt.toISOString()}${suffix}`;
    const outgoing = encode({ ...draft, id, scheduledAt: time });
    this.#messages.push({ id, outgoing });
    this.#bytes += outgoing.bytes;
    return { id, scheduledAt };
  }
}
