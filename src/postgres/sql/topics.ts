import type { Listing } from '../../storage/registry.js';
import type { StoredTopic } from '../../storage/stored-topic.js';
import { BEFORE_ALL } from '../../storage/stream-id.js';
import { MINUTE } from '../../util/units.js';
import type { Database } from '../pool.js';
import type { Recipient } from '../relay/step.js';

const TIMEOUT = 10 * MINUTE;

const READ = 'SELECT redis_listing AS listing FROM ackline.topics WHERE name = $1';

const SAVE = `
  INSERT INTO ackline.topics VALUES ($1, $2) ON CONFLICT (name) DO UPDATE
  SET redis_listing = $2 WHERE topics.redis_listing = $3
  RETURNING 1`;

const ADD_CHECKPOINTS = `
  INSERT INTO ackline.checkpoints (topic, partition, step, last, groups)
  SELECT $1, generate_series(0, $2 - 1), $3, $4, $5`;

const MAKE_PENDING_AGAIN = `
  UPDATE ackline.outbox
  SET state = 'pending', queued_by = DEFAULT, partition = NULL, position = NULL, outcomes = coalesce((
    SELECT jsonb_object_agg(recipient->>'name', 'skipped'::text) FROM jsonb_array_elements($3) AS recipient
    WHERE (recipient->'startPosition')::bigint >= position
  ), '{}') || coalesce(outcomes, '{}')
  WHERE state = 'processing' AND topic = $1 AND partition = $2`;

interface OldCheckpoint {
  partition: string;
  last: string;
  groups: string;
}

/** The topic's entry in Redis, as a relay last saw it. */
export async function readListing(db: Database, name: string): Promise<Listing | undefined> {
  const [row] = await db.read<{ listing: string }>(READ, [name]);
  return row && JSON.parse(row.listing);
}

/**
 * Keeps a copy of the topic's settings, and gives each partition a checkpoint. After a loss, someone may have made the
 * topic anew with another number of partitions; what was in the old ones then goes back in line, to be shared out again.
 * Returns false, with nothing done, if another relay has replaced the copy that was read.
 */
export function saveTopic(db: Database, { name, listing, partitions }: StoredTopic, read?: Listing): Promise<boolean> {
  return db.transaction(TIMEOUT, async (rows) => {
    if ((await rows(SAVE, [name, JSON.stringify(listing), JSON.stringify(read)])).length === 0) return false;
    if ((await rows('SELECT FROM ackline.checkpoints WHERE topic = $1', [name])).length === partitions.length)
      return true;

    const removal =
      'DELETE FROM ackline.checkpoints WHERE topic = $1 RETURNING partition::text, last::text, groups::text';
    const old = await rows<OldCheckpoint>(removal, [name]);
    const groups = new Map<string, Recipient>();
    for (const checkpoint of old) {
      await rows(MAKE_PENDING_AGAIN, [name, checkpoint.partition, checkpoint.groups]);
      for (const group of JSON.parse(checkpoint.groups))
        groups.set(group.name, { ...group, start: BEFORE_ALL, startPosition: 0 });
    }
    const last = Math.max(0, ...old.map((checkpoint) => Number(checkpoint.last)));
    await rows(ADD_CHECKPOINTS, [name, partitions.length, old.length, last, JSON.stringify([...groups.values()])]);
    return true;
  });
}

/** An operator has deleted the topic, and with it the messages that were in Redis. Pending rows will make it anew. */
export async function forgetTopic(db: Database, name: string, listing: Listing): Promise<void> {
  await db.transaction(TIMEOUT, async (rows) => {
    const removal = 'DELETE FROM ackline.topics WHERE name = $1 AND redis_listing = $2 RETURNING 1';
    if ((await rows(removal, [name, JSON.stringify(listing)])).length === 0) return;
    await rows("DELETE FROM ackline.outbox WHERE state = 'processing' AND topic = $1", [name]);
  });
}
