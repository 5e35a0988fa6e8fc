import { DueWatcher } from '../maintenance/due-watcher.js';
import { Survey } from '../stats/survey.js';
import type { Catalog } from '../storage/catalog.js';
import { chunksOf } from '../util/iterables.js';
import { evaluate, mayStillFire, noLongerFound } from './evaluate.js';
import { HISTORY_LIMITS, HistorySampler } from './history.js';
import type { MonitorStore } from './store.js';

/** Keeps one script call short. */
const PER_CALL = 200;

/** The work of the monitor that holds the lease. */
export class Sampler {
  readonly #catalog: Catalog;
  readonly #store: MonitorStore;
  readonly #process: string;
  readonly #survey: Survey;
  readonly #history: HistorySampler;
  readonly #dueWatcher = new DueWatcher();

  constructor(catalog: Catalog, store: MonitorStore, process: string, interval: number) {
    this.#history = new HistorySampler(interval);
    this.#catalog = catalog;
    this.#store = store;
    this.#process = process;
    this.#survey = new Survey(catalog);
  }

  /** Reads every topic, fires and resolves alerts, and adds to the history. */
  async sample(onAnnounced: () => void): Promise<void> {
    const findings = await this.#survey.read();
    await this.#watchDelays(findings.topics.map(({ topic }) => topic));
    const unreadable = new Set(findings.unreadable.map(({ topic }) => topic));
    const view = await this.#store.view();
    const alerts = evaluate(findings, view);

    const resolved = noLongerFound(alerts, view).flatMap((alert) => (mayStillFire(alert, findings) ? [] : alert.id));
    const fired = alerts.filter(({ id }) => !(id in view.alerts));
    for (const part of chunksOf(resolved, PER_CALL)) await this.#store.record(this.#process, [], part);
    for (const part of chunksOf(fired, PER_CALL)) await this.#store.record(this.#process, part, []);
    if (fired.length + resolved.length > 0) onAnnounced();

    const { additions, gone } = this.#history.select(findings.topics);
    for (const part of chunksOf(additions, PER_CALL)) await this.#store.append(this.#process, part, HISTORY_LIMITS);
    // The last sample may have written a point just after the group's deletion had removed its history.
    for (const { topic, group } of gone) if (!unreadable.has(topic)) await this.#store.forget(topic, [group], []);
  }

  /** Called when this process loses the lease, or closes. */
  standDown(): void {
    this.#dueWatcher.clear();
  }

  async #watchDelays(names: string[]): Promise<void> {
    const unwatched = names.filter((name) => !this.#dueWatcher.has(name));
    // A topic that cannot be found now is tried again with the next sample.
    await Promise.allSettled(unwatched.map(async (name) => this.#dueWatcher.watch(await this.#catalog.find(name))));
  }
}
