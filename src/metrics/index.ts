import { Counter, Gauge, type Registry, register } from 'prom-client';
import type { Bus } from '../bus/bus.js';
import type { TopicStats } from '../stats/stats.js';
import { NotFoundError } from '../util/errors.js';
import { isRecord, type Reader, refuse, shape } from '../util/options.js';
import { SingleFlight } from '../util/single-flight.js';
import { within } from '../util/timers.js';
import { type Duration, duration, MINUTE, SECOND } from '../util/units.js';
import { OF_FOREIGN_GROUP, OF_GROUP, OF_TOPIC, type Series, type Value } from './series.js';

/** The options of {@link registerMetrics}. */
export interface MetricsOptions {
  /** Default: prom-client's global one. */
  registry?: Registry;
  /** How long a scrape waits for Redis before it reports `ackline_up 0`. Default `'4s'`. */
  timeout?: Duration;
}

/** The figures of the topics that could be read, the names of all, and whether those are the same. */
interface Reading {
  topics: TopicStats[];
  names: string[];
  isWhole: boolean;
}

type Labels = Record<string, string>;
type Sample = [Labels, Value];

const registry: Reader<Registry> = (value, name) =>
  isRecord(value) && typeof value.registerMetric === 'function'
    ? (value as unknown as Registry)
    : refuse(name, 'a prom-client Registry', value);

// prom-client's cluster aggregator fails the whole scrape if a process takes five seconds.
const DEFAULT_TIMEOUT = 4 * SECOND;

const readOptions = shape({ registry, timeout: duration(1, MINUTE) });

const labelled = <Stats>(topic: string, groups: Record<string, Stats>): [Labels, Stats][] =>
  Object.entries(groups).map(([group, stats]) => [{ topic, group }, stats]);

/** It never rejects, since that would take the application's other metrics down too. */
async function read({ admin }: Bus, timeout: number): Promise<Reading> {
  const topics: TopicStats[] = [];
  let names: string[] = [];
  const readAll = async (): Promise<boolean> => {
    names = await admin.topics();
    const results = await Promise.allSettled(names.map(async (name) => topics.push(await admin.stats(name))));
    return results.every((result) => result.status === 'fulfilled' || result.reason instanceof NotFoundError);
  };
  const isWhole = await within(timeout, readAll(), () => false).catch(() => false);
  return { topics: [...topics], names, isWhole };
}

/**
 * Adds the figures of every topic and group to a prom-client registry. They are read from Redis at each scrape, so
 * one process is enough, and the hot paths pay nothing. Returns the function that removes them.
 */
export function registerMetrics(bus: Bus, options?: MetricsOptions): () => void {
  const { registry = register, timeout = DEFAULT_TIMEOUT } = readOptions(options, 'registerMetrics');
  const names: string[] = [];

  // A scrape collects all metrics at once, and they share one reading.
  const reading = new SingleFlight<Reading>();

  function add(stem: string, help: string, labelNames: string[], samples: (reading: Reading) => Sample[]): void {
    const name = `ackline_${stem}`;
    const collect = async (): Promise<void> => {
      const current = samples(await reading.run(() => read(bus, timeout)));
      // What was deleted, or cannot be read, is absent and not 0.
      metric.reset();
      for (const [labels, value] of current) if (value !== undefined) metric.inc(labels, Number(value));
    };
    const metric = new (name.endsWith('_total') ? Counter : Gauge)({
      name,
      help,
      labelNames,
      // Every process of a cluster reads the same figures, so they must not be added up. They are there if any process
      // could read them, which is what `up` and `topic_up` then say.
      aggregator: name.endsWith('_up') ? 'max' : 'first',
      registers: [registry],
      collect,
    });
    names.push(name);
  }

  add('up', '1 if every topic could be read from Redis', [], ({ isWhole }) => [[{}, isWhole]]);
  add('topic_up', '1 if the topic could be read from Redis', ['topic'], (reading) => {
    const readable = new Set(reading.topics.map(({ topic }) => topic));
    return reading.names.map((topic) => [{ topic }, readable.has(topic)]);
  });

  function addAll<Stats>(
    series: Series<Stats>,
    labelNames: string[],
    subjects: (reading: Reading) => [Labels, Stats][],
  ): void {
    for (const [stem, [help, read, label]] of Object.entries(series)) {
      const samplesOf = ([labels, stats]: [Labels, Stats]): Sample[] =>
        label
          ? Object.entries(read(stats) as object).map(([name, value]) => [{ ...labels, [label]: name }, value])
          : [[labels, read(stats) as Value]];
      add(stem, help, label ? [...labelNames, label] : labelNames, (reading) => subjects(reading).flatMap(samplesOf));
    }
  }

  addAll(OF_TOPIC, ['topic'], ({ topics }) => topics.map((stats) => [{ topic: stats.topic }, stats]));
  addAll(OF_GROUP, ['topic', 'group'], ({ topics }) => topics.flatMap(({ topic, groups }) => labelled(topic, groups)));
  addAll(OF_FOREIGN_GROUP, ['topic', 'group'], ({ topics }) =>
    topics.flatMap(({ topic, foreignGroups }) => labelled(topic, foreignGroups)),
  );
  return () => {
    for (const name of names.splice(0)) registry.removeSingleMetric(name);
  };
}
