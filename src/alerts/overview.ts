import { type TopicRef, toTopic } from '../core/topic.js';
import { topicStats } from '../stats/stats.js';
import { type Findings, Survey } from '../stats/survey.js';
import type { Catalog } from '../storage/catalog.js';
import type { StoredTopic } from '../storage/stored-topic.js';
import { ConnectionError, OptionError } from '../util/errors.js';
import { keyName, type Reader, shape } from '../util/options.js';
import type { Alert } from './alert.js';
import { byUrgency, evaluate, mayStillFire, noLongerFound } from './evaluate.js';
import { HISTORY_LIMITS, type HistoryPoint, pack, unpack } from './history.js';
import { unreachable } from './outage.js';
import { MonitorStore, scopeOf } from './store.js';
import { readChanges, type Thresholds, thresholdsOf } from './thresholds.js';

/** Where thresholds apply. Default: everywhere. The topic and the group need not exist yet. */
export interface ThresholdScope {
  topic?: TopicRef;
  /** Needs `topic`. */
  group?: string;
}

const topicName: Reader<string> = (value) => toTopic(value as TopicRef).name;
const readScopeOptions = shape({ topic: topicName, group: keyName });

function readScope(given: unknown): { topic?: string; group?: string } {
  const scope = readScopeOptions(given, 'scope');
  if (scope.group && !scope.topic) throw new OptionError('scope.group needs scope.topic');
  return scope;
}

/** What `admin` shows and sets of monitoring. None of it needs a running monitor. */
export class Overview {
  readonly #catalog: Catalog;
  readonly #store: MonitorStore;
  readonly #survey: Survey;

  constructor(catalog: Catalog) {
    this.#catalog = catalog;
    this.#store = new MonitorStore(catalog.redis, catalog.prefix);
    this.#survey = new Survey(catalog);
  }

  survey(): Promise<Findings> {
    return this.#survey.read();
  }

  async alerts(): Promise<Alert[]> {
    const viewing = this.#store
      .view()
      .catch((error) => (error instanceof ConnectionError ? error : Promise.reject(error)));
    const [findings, view] = await Promise.all([this.survey(), viewing]);
    // In a Cluster, the node with the thresholds may be the one that is down. The defaults then stand in.
    if (view instanceof ConnectionError) {
      const blank = { now: Date.now(), lossAt: 0, alerts: {}, thresholds: {}, failingSinks: {} };
      return [unreachable(view.message), ...evaluate(findings, blank)];
    }
    const alerts = evaluate(findings, view);
    return [...alerts, ...noLongerFound(alerts, view).filter((alert) => mayStillFire(alert, findings))].sort(byUrgency);
  }

  async history(name: string, group: string): Promise<HistoryPoint[]> {
    const topic = await this.#catalog.find(name);
    await topic.group(keyName(group, 'The name of a group'));
    const stored = await this.#store.history(name, group);
    const { at, groups } = await topicStats(topic);
    const current = groups[group];
    const earlier = stored.map(unpack).filter((point) => point.at < at && at - point.at <= HISTORY_LIMITS.life);
    const points = current ? [...earlier, unpack(pack(at, current))] : earlier;
    // Charts need rising times, and monitors that take turns do not store them so.
    return [...new Map(points.map((point) => [point.at, point])).values()].sort((a, b) => a.at - b.at);
  }

  async thresholds(scope: unknown): Promise<Thresholds> {
    const { topic, group } = readScope(scope);
    return thresholdsOf(await this.#store.view(), topic, group);
  }

  async setThresholds(changes: unknown, scope: unknown): Promise<void> {
    const { topic, group } = readScope(scope);
    await this.#store.setThresholds(scopeOf(topic, group), readChanges(changes, group !== undefined));
  }

  /** The next sample no longer finds the group, and so resolves its alerts. */
  forgetGroup(topic: string, group: string): Promise<void> {
    return this.#store.forget(topic, [group], [scopeOf(topic, group)]);
  }

  /** `remove` deletes the topic, after which its groups' names cannot be had. */
  async forgetTopic({ name: topic, partitions }: StoredTopic, remove: () => Promise<void>): Promise<void> {
    const groups = [...new Set((await Promise.all(partitions.map((partition) => partition.readGroups()))).flat())];
    await remove();
    const scopes = Object.keys((await this.#store.view()).thresholds);
    const own = scopes.filter((scope) => scope === topic || scope.startsWith(`${topic}|`));
    await this.#store.forget(topic, groups, own);
  }
}
