import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import { type Bus, type GroupStats, type Receipt, topic } from '../../index.js';
import { pause } from '../../util/timers.js';
import { counted } from '../../util/units.js';
import { print } from '../terminal/output.js';
import { GROUPS, type Group, orderNumbered, orders, type Sighting } from './shop.js';
import { Tally } from './tally.js';

const ORDERS = 1000;
const INVALID_ORDER = 7;
const KILL_AFTER = 300;
/** With nothing settled for this long, what is left counts as lost. */
const LONGEST_STALL = 10_000;

/** The same topic, as a producer that knows nothing of the schema sees it. */
const UNCHECKED_ORDERS = topic(orders.name, { groups: GROUPS });

const isDrained = (stats: GroupStats): boolean => stats.waiting + stats.inFlight + stats.retrying === 0;

/** A shop whose payments are flaky, whose data is not all valid, and one of whose workers is killed. */
export class Story {
  readonly tally = new Tally();
  readonly #bus: Bus;
  readonly #url: string;
  readonly #workers: ChildProcess[] = [];
  #orders = 0;

  constructor(bus: Bus, url: string) {
    this.#bus = bus;
    this.#url = url;
  }

  async tell(signal: AbortSignal): Promise<void> {
    const [victim] = (['billing', 'billing', 'email'] as const).map((group) => this.#startWorker(group));
    await print('Started three worker processes: two for the group "billing", and one for "email".');
    this.tally.confirmed.push(...(await this.#publish(ORDERS)).map(({ id }) => id));
    await print(
      `Published ${ORDERS} orders of 40 customers. One is invalid, and billing fails one in 13 at first.`,
      '',
    );

    let last = { handled: 0, at: performance.now() };
    for (let tick = 1; performance.now() - last.at < LONGEST_STALL && !signal.aborted; tick++) {
      await pause(100, signal);
      const { groups } = await this.#bus.admin.stats(orders);
      const stats = GROUPS.map((group) => groups[group] as GroupStats);
      await this.#killIfDue(victim as ChildProcess, stats[0] as GroupStats);
      const handled = stats.reduce((sum, group) => sum + group.handled, 0);
      if (handled > last.handled) last = { handled, at: performance.now() };
      const isOver = stats.every(isDrained);
      if (isOver || tick % 7 === 0)
        await print(GROUPS.map((group, at) => progress(group, stats[at] as GroupStats)).join('  '));
      if (isOver) break;
    }
    await this.#account();
  }

  /** Keeps orders coming, so that there is something to watch. */
  async carryOn(signal: AbortSignal): Promise<void> {
    for (const worker of this.#workers) worker.removeAllListeners('message');
    for (; !signal.aborted; await pause(200, signal)) {
      await this.#publish(Math.round(5 + 4 * Math.sin(performance.now() / 15_000)));
    }
  }

  async end(): Promise<void> {
    const running = this.#workers.filter((worker) => worker.exitCode === null && worker.signalCode === null);
    await Promise.all(running.map((worker) => worker.kill('SIGKILL') && once(worker, 'exit')));
  }

  #startWorker(group: Group): ChildProcess {
    const worker = fork(new URL('demo-worker.js', import.meta.url), [this.#url, group]);
    worker.on('message', (sighting: Sighting) => this.tally.saw(sighting));
    this.#workers.push(worker);
    return worker;
  }

  #publish(howMany: number): Promise<Receipt[]> {
    const messages = Array.from({ length: howMany }, () => {
      const data = orderNumbered(++this.#orders);
      return { data: data.number % ORDERS === INVALID_ORDER ? { ...data, cents: -1 } : data, key: data.customer };
    });
    return this.#bus.publishMany(UNCHECKED_ORDERS, messages);
  }

  async #killIfDue(victim: ChildProcess, billing: GroupStats): Promise<void> {
    const holding = billing.workers.find((worker) => worker.pid === victim.pid)?.holding;
    if (victim.killed || !holding || billing.handled < KILL_AFTER) return;
    victim.kill('SIGKILL');
    await print(`>> kill -9 ${victim.pid}: a billing worker dies in the middle of its orders`);
  }

  async #account(): Promise<void> {
    const { admin } = this.#bus;
    await print('');
    for (const group of GROUPS) {
      for (const [label, letters] of [
        ['discarded', admin.discarded(orders, group)],
        ['dead letter', admin.deadLetters(orders, group)],
      ] as const) {
        for await (const { id, data, error } of letters) {
          this.tally.setAside(group, id);
          await print(`${group}, ${label}: order ${(data as { number: number }).number}. ${error.message}`);
        }
      }
    }
    const { repeated, outOfOrder } = this.tally;
    await print(`${counted(repeated, 'order')} ran twice because of the kill, and ${outOfOrder} ran out of order.`);
  }
}

function progress(group: Group, { handled, dead, discarded, retrying }: GroupStats): string {
  const filled = Math.floor((12 * (handled + dead + discarded)) / ORDERS);
  const bar = '█'.repeat(filled).padEnd(12, '·');
  return `${group} ${bar} ${String(handled).padStart(4)} handled${group === 'billing' ? ` ${String(retrying).padStart(2)} retrying` : ''}`;
}
