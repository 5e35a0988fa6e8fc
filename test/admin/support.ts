import { afterAll, beforeAll } from 'vitest';
import { DeadLetter, Discard, topic } from '../../src/index.js';
import { drained, uniqueName } from '../support/bus.js';
import { startRedis } from '../support/index.js';

/** One Redis for a file's tests. */
export function sharedRedis() {
  const shared = { url: '', client: undefined, server: undefined };
  beforeAll(async () => {
    const server = await startRedis();
    Object.assign(shared, { server, url: server.url, client: server.client });
  });
  afterAll(() => shared.server.stop());
  return shared;
}

/** Handles a message as its data says: `dead` and `discard` are the error to fail with. */
export function obey({ data }) {
  if (data.dead) throw new DeadLetter(data.dead);
  if (data.discard) throw new Discard(data.discard);
}

/** A new topic whose group 'billing' has dealt with the messages, in order by default, and has no worker left. */
export async function topicWithLetters(bus, messages, options = {}, concurrency = 1) {
  const { name } = topic(uniqueName(), options);
  await bus.publishMany(topic(name, options), messages);
  const worker = await bus.subscribe(name, 'billing', obey, { concurrency });
  await drained(bus, name, 'billing');
  await worker.close();
  return name;
}

export const failing = (count, error = 'card declined') =>
  Array.from({ length: count }, (_, n) => ({ id: `m${n}`, data: { n, dead: error } }));

export const idsOf = (letters) => letters.map((letter) => letter.id);

/** A server that is stopped when a concurrent test ends. */
export async function started(starting, context) {
  const resource = await starting;
  context.onTestFinished(() => resource.stop());
  return resource;
}
