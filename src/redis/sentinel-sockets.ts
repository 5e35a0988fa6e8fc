// ioredis opens sockets of its own to the Sentinels, and gives no public way to reach them.

import type { Socket } from 'node:net';
import type { Redis } from 'ioredis';

interface Internals {
  connector: {
    failoverDetector?: { sentinels: { client: SentinelClient }[] } | null;
    connectToSentinel?(...args: unknown[]): SentinelClient;
  };
}

interface SentinelClient {
  stream: Socket;
  reconnectTimeout: NodeJS.Timeout | null;
  on(event: 'connecting' | 'connect' | 'reconnecting', listener: () => void): void;
}

/** Beside each socket to a primary, ioredis keeps one to every Sentinel. Those must not keep the process alive. */
export function unrefFailoverDetector(primary: Redis): void {
  for (const { client } of (primary as unknown as Internals).connector.failoverDetector?.sentinels ?? []) {
    client.on('connect', () => client.stream.unref());
    client.on('reconnecting', () => client.reconnectTimeout?.unref());
  }
}

/**
 * ioredis listens for only the first error of a socket. A failed TLS handshake can raise two, and the second would end
 * the process.
 */
export function guardSentinelSockets(primary: Redis): void {
  const { connector } = primary as unknown as Internals;
  const connect = connector.connectToSentinel?.bind(connector);
  if (!connect) return;
  connector.connectToSentinel = (...args) => {
    const client = connect(...args);
    // The socket is made just after this event.
    client.on('connecting', () => setImmediate(() => client.stream?.on('error', () => {})));
    return client;
  };
}
