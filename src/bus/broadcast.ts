import { errorFields } from '../core/logged-error.js';
import { DEFAULT_MAX_MESSAGE_BYTES } from '../core/topic.js';
import { toPayload } from '../publish/draft.js';
import type { Connection } from '../redis/connection.js';
import type { Deployment } from '../redis/deployment.js';
import { broadcastChannel } from '../storage/keys.js';
import { isolate } from '../util/async-context.js';
import { callback, keyName } from '../util/options.js';
import { keepSubscribed } from './keep-subscribed.js';

/** What `listen` returns. */
export interface Listener extends AsyncDisposable {
  close(): Promise<void>;
}

/** No JSON starts with this byte, so it can mark a payload of bytes. */
const BYTES_MARK = 0;

export async function broadcast(redis: Deployment, prefix: string, name: string, data: unknown): Promise<void> {
  const channel = broadcastChannel(prefix, redis.database, keyName(name, 'The name of a channel'));
  const payload = toPayload(data, DEFAULT_MAX_MESSAGE_BYTES);
  // Only the connecting is repeated. The command itself is sent once, so that nobody hears it twice.
  const connection = await redis.withRetry(() => redis.connection('work', channel));
  await connection.send(
    'publish',
    channel,
    typeof payload === 'string' ? payload : Buffer.concat([Buffer.of(BYTES_MARK), payload]),
  );
}

export async function listen(
  redis: Deployment,
  prefix: string,
  name: string,
  handler: (data: never) => unknown,
): Promise<Listener> {
  const channel = broadcastChannel(prefix, redis.database, keyName(name, 'The name of a channel'));
  callback()(handler, 'The handler');
  let isClosed = false;
  let unsubscribe = (): void => {};

  const hear = isolate(async (payload: Buffer): Promise<void> => {
    try {
      const data = payload[0] === BYTES_MARK ? new Uint8Array(payload.subarray(1)) : JSON.parse(payload.toString());
      if (!isClosed) await handler(data as never);
    } catch (error) {
      redis.logger.warn({ channel: name, ...errorFields(error, undefined) }, 'A broadcast was dropped');
    }
  });

  const subscribe = async (): Promise<Connection> => {
    const connection = await redis.connection('listen', channel);
    unsubscribe = await connection.subscribe(channel, hear);
    if (isClosed) unsubscribe();
    return connection;
  };

  const close = async (): Promise<void> => {
    isClosed = true;
    unsubscribe();
  };

  try {
    const { ended } = await redis.withRetry(subscribe);
    ended.then(() => keepSubscribed(redis, subscribe, () => !isClosed));
  } catch (error) {
    await close();
    throw error;
  }
  return { close, [Symbol.asyncDispose]: close };
}
