import keySlot from 'cluster-key-slot';
import { ConnectionError, ServerError } from '../util/errors.js';
import { SingleFlight } from '../util/single-flight.js';
import type { Connection } from './connection.js';
import { firstSuccess } from './nodes.js';
import type { Address } from './options.js';

type SlotsReply = [from: number, to: number, primary: [host: string | null, port: number], ...replicas: unknown[]][];

interface SlotRange {
  from: number;
  to: number;
  primary: Address;
}

const SHORTEST_REFRESH_GAP = 100;
/** The host of a node that is to be reached by a host name, and has announced none. */
const UNKNOWN_HOST = '?';

const isKnown = ({ host }: Address): boolean => host !== UNKNOWN_HOST;

export const slotOf = (key: string): number => keySlot(key);
export const addressName = ({ host, port }: Address): string => `${host}:${port}`;

/**
 * Which node of a Cluster owns which slots. ioredis's own Cluster client resends commands and hides their socket, and
 * a write with its `WAIT` can allow neither.
 */
export class SlotMap {
  readonly #connect: (address: Address) => Promise<Connection>;
  readonly #seeds: Address[];
  #known: Address[] = [];
  readonly #refreshing = new SingleFlight();
  #ranges: SlotRange[] = [];
  #stale = true;
  #refreshedAt = -Infinity;

  constructor(seeds: Address[], connect: (address: Address) => Promise<Connection>) {
    this.#seeds = seeds;
    this.#connect = connect;
  }

  invalidate(): void {
    this.#stale = true;
  }

  async ownerOf(key: string): Promise<Address> {
    await this.#ensureFresh();
    const slot = slotOf(key);
    const range = this.#ranges.find(({ from, to }) => from <= slot && slot <= to);
    if (range && isKnown(range.primary)) return range.primary;
    this.invalidate();
    throw range ? unknownNode(slot) : new ConnectionError(`No node of the Redis Cluster serves slot ${slot}`);
  }

  /** Whether the node at this address owns a key, by the map as it was last read. */
  serves(server: string, key: string): boolean {
    const slot = slotOf(key);
    return this.#ranges.some(({ from, to, primary }) => from <= slot && slot <= to && addressName(primary) === server);
  }

  async primaries(): Promise<Address[]> {
    await this.#ensureFresh();
    const unknown = this.#ranges.find(({ primary }) => !isKnown(primary));
    const known = distinct(this.#ranges.map(({ primary }) => primary).filter(isKnown));
    if (unknown) this.invalidate();
    if (unknown && known.length === 0) throw unknownNode(unknown.from);
    return known;
  }

  async #ensureFresh(): Promise<void> {
    const isDue = this.#ranges.length === 0 || performance.now() - this.#refreshedAt > SHORTEST_REFRESH_GAP;
    if (!this.#stale || !isDue) return;
    await this.#refreshing.run(() => this.#refresh());
  }

  async #refresh(): Promise<void> {
    // The first answer wins, so a frozen node delays nobody. If it is out of date, a redirect brings us back here.
    const nodes = distinct([...this.#known, ...this.#seeds]);
    const start = Math.floor(Math.random() * nodes.length);
    const asked = [...nodes.slice(start), ...nodes.slice(0, start)].slice(0, 3);
    const [source, reply] = await firstSuccess(asked.map((node) => this.#ask(node)));
    const toAddress = (node: unknown): Address => {
      const [host, port] = node as SlotsReply[0][2];
      return { host: host || source.host, port };
    };
    this.#ranges = reply.map(([from, to, primary]) => ({ from, to, primary: toAddress(primary) }));
    this.#known = reply.flatMap(([, , ...nodes]) => nodes.map(toAddress)).filter(isKnown);
    this.#stale = false;
    this.#refreshedAt = performance.now();
  }

  async #ask(node: Address): Promise<[Address, SlotsReply]> {
    const connection = await this.#connect(node);
    if (!connection.isCluster) throw new ServerError(`${addressName(node)} is not part of a Cluster. Use url for it.`);
    return [node, (await connection.send('cluster', 'slots')) as SlotsReply];
  }
}

function unknownNode(slot: number): ConnectionError {
  return new ConnectionError(
    `The Cluster node that serves slot ${slot} announces no address. Set its cluster-announce-hostname.`,
  );
}

function distinct(addresses: Address[]): Address[] {
  return [...new Map(addresses.map((address) => [addressName(address), address])).values()];
}
