import { readActionOptions, recorded } from '../actions/actions.js';
import { type TopicRef, toTopic } from '../core/topic.js';
import type { Catalog } from '../storage/catalog.js';
import type { Upgrade } from '../storage/upgrade/upgrade.js';
import { requireTopic } from './require-topic.js';

/** A topic that an older release has stored. */
export interface OutdatedTopic {
  topic: string;
  /** The workers, relays and connections of that release that may still use it, each in a few words. */
  alive: string[];
}

async function findUpgrades(catalog: Catalog, topic: TopicRef | undefined): Promise<Upgrade[]> {
  const topics = (topic === undefined ? await catalog.names() : [topic]).map((one) => toTopic(one));
  const found = await Promise.all(topics.map(({ name, settings }) => catalog.findUpgrade(name, settings)));
  // A topic that needs no upgrade may be one that does not exist.
  if (topic !== undefined && !found[0]) await requireTopic(catalog, topic);
  return found.filter((upgrade) => upgrade !== undefined);
}

export async function previewUpgrades(catalog: Catalog, topic: TopicRef | undefined): Promise<OutdatedTopic[]> {
  const upgrades = await findUpgrades(catalog, topic);
  return Promise.all(upgrades.map(async (upgrade) => ({ topic: upgrade.name, alive: await upgrade.alive() })));
}

export async function runUpgrades(catalog: Catalog, topic: TopicRef | undefined, options: unknown): Promise<string[]> {
  const { by } = readActionOptions(options, 'upgrade');
  const upgrades = await findUpgrades(catalog, topic);
  for (const upgrade of upgrades) {
    await recorded(catalog, { action: 'upgrade', topic: upgrade.name, by }, () => upgrade.run());
  }
  return upgrades.map(({ name }) => name);
}
