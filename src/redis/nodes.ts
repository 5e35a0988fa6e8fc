import { type AcklineError, ConnectionError } from '../util/errors.js';
import { withinUnblocked } from '../util/timers.js';
import type { Connection } from './connection.js';

/** Counted from the first answer, so that a distant Cluster is not taken for one that is down. */
const LONGEST_LAG = 1000;

/** The primaries that answer and those that do not, by their addresses. */
export interface Nodes {
  up: string[];
  down: Map<string, AcklineError>;
}

/** The first attempt to succeed. If all fail, it rejects as the first in the list did. */
export const firstSuccess = <T>(attempts: Promise<T>[]): Promise<T> =>
  Promise.any(attempts).catch((all: AggregateError) => Promise.reject(all.errors[0]));

/** Rejects if no node answers. */
export async function pingAll(attempts: Map<string, Promise<Connection>>): Promise<Nodes> {
  const pings = Array.from(attempts, ([server, attempt]) => ({
    server,
    answer: attempt.then((connection) => connection.send('time')),
  }));
  await firstSuccess(pings.map(({ answer }) => answer));
  const errors = await Promise.all(
    pings.map(({ server, answer }) =>
      withinUnblocked(LONGEST_LAG, answer, () => {
        throw new ConnectionError(`Redis at ${server} does not answer`);
      }).then(
        () => undefined,
        (error: AcklineError) => error,
      ),
    ),
  );
  const nodes: Nodes = { up: [], down: new Map() };
  for (const [index, { server }] of pings.entries()) {
    const error = errors[index];
    if (error) nodes.down.set(server, error);
    else nodes.up.push(server);
  }
  return nodes;
}
