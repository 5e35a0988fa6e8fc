import { untilAborted } from '../util/abort.js';
import { messageOf } from '../util/errors.js';
import { withinUnblocked } from '../util/timers.js';
import { Connection } from './connection.js';
import { translate } from './errors.js';
import { type Info, parsePairs } from './info.js';
import type { Address, ClientOptions, Target } from './options.js';
import { RenewablePassword } from './password.js';
import { addressName } from './slots.js';

const LONGEST_ANSWER = 1000;

/** What a Sentinel knows of a primary, a replica or another Sentinel. */
export type Instance = Partial<Record<string, string>>;

/** One Sentinel's view of the deployment. */
export interface SentinelView {
  id: string;
  /** Where it sends clients. Late in a failover, that is already the promoted replica. */
  primaryAddress: Address;
  primary: Instance;
  replicas: Instance[];
  peers: Instance[];
}

export interface SentinelSurvey {
  /** One for each Sentinel that answered. */
  views: SentinelView[];
  /** Why each of the others did not. */
  failures: string[];
}

/** A deployment to ask about. Closing its bus ends the questions, so that they keep no process alive. */
export interface Watched extends Target {
  closed: AbortSignal;
}

export const addressOf = ({ ip, port }: Instance): Address => ({ host: ip as string, port: Number(port) });

/** Puts a question to a server on a socket of its own. It rejects unless the answer comes soon. */
async function ask<T>(
  address: Address,
  { username, password: given, family, tls }: ClientOptions,
  closed: AbortSignal,
  question: (connection: Connection) => Promise<T>,
): Promise<T> {
  const name = addressName(address);
  closed.throwIfAborted();
  // A slow password function must not count against the server.
  const password = given instanceof RenewablePassword ? await given.current() : given;
  const connection = new Connection({ ...address, username, password, family, tls }, name, () => {});
  const answer = connection.connect().then(() => question(connection));
  try {
    return await withinUnblocked(LONGEST_ANSWER, untilAborted(answer, closed), () => {
      throw translate('it does not answer', name);
    });
  } finally {
    connection.close();
  }
}

/** The `INFO` of a data server that a Sentinel has named, or nothing if it does not answer. */
export function readInfo({ client, closed }: Watched, address: Address): Promise<Info | undefined> {
  return ask(address, client, closed, (connection) => connection.info()).catch(() => undefined);
}

function readView({ client, closed }: Watched, sentinel: Address): Promise<SentinelView> {
  const { sentinelUsername: username, sentinelPassword: password, family, sentinelTLS: tls } = client;
  return ask(sentinel, { username, password, family, tls }, closed, async (connection) => {
    const name = client.name as string;
    const [id, primary, [ip, port], replicas, peers] = (await Promise.all([
      connection.send('sentinel', 'myid'),
      connection.send('sentinel', 'master', name),
      connection.send('sentinel', 'get-master-addr-by-name', name),
      connection.send('sentinel', 'replicas', name),
      connection.send('sentinel', 'sentinels', name),
    ])) as [string, string[], string[], string[][], string[][]];
    return {
      id,
      primaryAddress: addressOf({ ip, port }),
      primary: parsePairs(primary),
      replicas: replicas.map(parsePairs),
      peers: peers.map(parsePairs),
    };
  });
}

/** Asks the Sentinels that the user listed, and then every other that they know of. */
export async function surveySentinels(target: Watched): Promise<SentinelSurvey> {
  const views = new Map<string, SentinelView>();
  const failures: string[] = [];
  const unasked = new Map(target.seeds.map((seed) => [addressName(seed), seed]));
  const asked = new Set<string>();

  while (unasked.size > 0) {
    const round = [...unasked].map(async ([name, address]) => {
      asked.add(name);
      try {
        const view = await readView(target, address);
        views.set(view.id, view);
      } catch (error) {
        failures.push(`The Sentinel at ${name} gave no answer (${messageOf(error)})`);
      }
    });
    await Promise.all(round);
    unasked.clear();
    // A Sentinel may be listed under another address than it announces, so it is recognised by its id.
    for (const peer of [...views.values()].flatMap(({ peers }) => peers)) {
      const address = addressOf(peer);
      const name = addressName(address);
      if (!views.has(peer.runid as string) && !asked.has(name)) unasked.set(name, address);
    }
  }
  return { views: [...views.values()], failures };
}
