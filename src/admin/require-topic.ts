import { type TopicRef, toTopic } from '../core/topic.js';
import type { Catalog } from '../storage/catalog.js';
import type { StoredTopic } from '../storage/stored-topic.js';
import { NotFoundError } from '../util/errors.js';

const TOPICS_SUGGESTED = 20;

/** If the topic does not exist, the error lists those that do, since its name is probably misspelt. */
export function requireTopic(catalog: Catalog, topic: TopicRef): Promise<StoredTopic> {
  return catalog.find(toTopic(topic).name).catch(async (error) => {
    if (!(error instanceof NotFoundError)) throw error;
    const names = await catalog.names();
    const listed = names.slice(0, TOPICS_SUGGESTED).join(', ') + (names.length > TOPICS_SUGGESTED ? ', …' : '');
    throw new NotFoundError(`${error.message}. Topics: ${listed || 'none'}`);
  });
}
