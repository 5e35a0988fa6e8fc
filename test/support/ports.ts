import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { onFreePort, PortInUseError } from '../../src/local/server-process.js';

/** Holds the UDP port of the same number until this process ends, as a lock that every test process can see. */
export async function reservePort(port: number): Promise<void> {
  const lock = createSocket('udp4').unref();
  await once(lock.bind(port, '127.0.0.1'), 'listening').catch((cause) => {
    lock.close();
    throw new PortInUseError(`Port ${port} is reserved for another server`, { cause });
  });
}

/** As `onFreePort`, but no other test takes the port while the server is down, so it can restart there. */
export function onReservedPort<T>(start: (port: number) => Promise<T>): Promise<T> {
  return onFreePort(async (port) => {
    await reservePort(port);
    return start(port);
  });
}

/** A reserved port, for a process that is told where to listen. */
export const freePort = () => onReservedPort(async (port) => port);
