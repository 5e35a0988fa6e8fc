import { expireInGroup, trimPartition } from '../maintenance/trim.js';
import type { Group } from '../storage/group.js';
import { BackgroundTasks } from '../util/background-tasks.js';
import { KB, MB } from '../util/units.js';
import type { Heartbeat } from './protocol.js';
import { reapWorker } from './session.js';

/** What a worker does for its group on one partition beside handling messages: it reaps lost workers, and trims. */
export class Maintenance {
  readonly #group: Group;
  readonly #where: { topic: string; group: string };
  readonly #reaps: BackgroundTasks;
  readonly #trims: BackgroundTasks;
  #differing: string | undefined;
  #bytesFetched = 0;

  constructor(group: Group) {
    const { name: topic, redis } = group.partition.topic;
    this.#group = group;
    this.#where = { topic, group: group.name };
    this.#reaps = new BackgroundTasks(redis.logger, this.#where);
    this.#trims = new BackgroundTasks(redis.logger, this.#where);
  }

  /** Why a lost worker's messages cannot be taken back, if they cannot. */
  get reapWarning(): string | undefined {
    return this.#reaps.warnings[0];
  }

  /** Trouble that a restart would not cure. */
  get warnings(): string[] {
    const differing = this.#differing ? [`The group's workers have different options: ${this.#differing}`] : [];
    return [...this.#reaps.warnings, ...this.#trims.warnings, ...differing];
  }

  /** Does what the answer to a heartbeat asks for. */
  noteHeartbeat({ lost, maintains, differing }: Heartbeat): void {
    this.#differing = differing;
    for (const worker of lost) this.#reap(worker);
    if (maintains) this.#trim();
    // Redis may ask another worker next time, and this one would then never learn whether its failure lasts.
    this.#reaps.retry();
    this.#trims.retry();
  }

  /** At speed, history would outgrow its limit long before the next heartbeat. */
  noteFetched(bytes: number): void {
    this.#bytesFetched += bytes;
    if (this.#bytesFetched < 256 * KB) return;
    const { historyBytes, maxBytes } = this.#group.partition.limits;
    if (this.#bytesFetched >= Math.min(historyBytes / 4, maxBytes / 8, 16 * MB)) this.#trim();
  }

  #reap(worker: string): void {
    this.#reaps.start(worker, 'Taking back the messages of a lost worker', async () => {
      const { reaped, crashed } = await reapWorker(this.#group, worker, false);
      const { logger } = this.#group.partition.topic.redis;
      const fields = { ...this.#where, worker };
      if (reaped > 0) logger.warn({ ...fields, messages: reaped }, 'Took back the messages of a lost worker');
      if (crashed > 0) logger.error({ ...fields, reason: 'crashed' }, 'A message became a dead letter');
    });
  }

  #trim(): void {
    this.#trims.start('trim', 'Trimming', async () => {
      this.#bytesFetched = 0;
      await expireInGroup(this.#group);
      await trimPartition(this.#group.partition);
    });
  }
}
