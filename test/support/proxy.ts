import { once } from 'node:events';
import { createServer as createHttpServer } from 'node:http';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { Resource } from './cleanup.js';
import { Link } from './proxy-link.js';
import { until } from './until.js';

/** Picks a request by the bytes of one read from a client: text they contain, a pattern, or a predicate. */
export type RequestMatch = string | RegExp | ((bytes: Buffer) => boolean);

function matches(match: RequestMatch, bytes: Buffer) {
  if (typeof match === 'function') return match(bytes);
  return typeof match === 'string' ? bytes.includes(match) : match.test(bytes.toString());
}

let fetchIsWarm: Promise<void> | undefined;

/** In Node 20, a `fetch` never settles if its connection is reset while the process first compiles its HTTP parser. */
async function warmUpFetch() {
  const server = createHttpServer((_, response) => response.setHeader('connection', 'close').end());
  await once(server.listen(0, '127.0.0.1'), 'listening');
  await fetch(`http://127.0.0.1:${(server.address() as AddressInfo).port}`).finally(() => server.close());
}

/** A TCP proxy on loopback that breaks connections on demand. */
export class TcpProxy extends Resource {
  /** The server behind the proxy. Change it to send new connections elsewhere, as a DNS failover does. */
  target: { port: number; url?: string };
  /** Milliseconds added in each direction, so a round trip takes twice this. */
  latency = 0;
  /** Connections accepted so far. */
  accepted = 0;
  /** Connections turned away so far. */
  refused = 0;
  #refusing = false;
  #stallingNew = false;
  readonly #links = new Set<Link>();
  readonly #faults: { match: RequestMatch; strike(link: Link, request: Buffer): void }[] = [];
  readonly #listener = createServer({ noDelay: true, allowHalfOpen: true }, (client) => this.#accept(client));

  private constructor(target: TcpProxy['target']) {
    super();
    this.target = target;
  }

  static async start(target: TcpProxy['target']) {
    fetchIsWarm ??= warmUpFetch();
    await fetchIsWarm;
    const proxy = new TcpProxy(target);
    await once(proxy.#listener.listen(0, '127.0.0.1'), 'listening');
    return proxy;
  }

  get port() {
    return (this.#listener.address() as AddressInfo).port;
  }

  /** The target's URL, with the proxy's port. */
  get url() {
    return Object.assign(new URL(this.target.url ?? 'tcp://127.0.0.1'), { port: this.port }).href;
  }

  /** Client connections open now. */
  get open() {
    return [...this.#links].filter(({ client }) => !client.destroyed && !client.readableEnded).length;
  }

  /** Closes every connection. New ones are still accepted. */
  cut() {
    for (const link of this.#links) link.cut();
  }

  /** Stops forwarding without closing anything, until `resume()`. With `newConnections: false`, a reconnect works. */
  stall({ newConnections = true } = {}) {
    this.#stallingNew = newConnections;
    for (const link of this.#links) link.setStalled(true);
  }

  /** Resets each new connection, until `resume()`. Together with `cut()`, that is an outage. */
  refuse() {
    this.#refusing = true;
  }

  /** Ends `stall()` and `refuse()`. What was stalled is delivered. */
  resume() {
    this.#refusing = false;
    this.#stallingNew = false;
    for (const link of this.#links) link.setStalled(false);
  }

  /** Once: cuts the connection in place of forwarding the request. Resolves when that has happened. */
  cutBefore(match: RequestMatch) {
    return this.#once(match, async (link) => link.cut());
  }

  /** Once: lets the server run the request, drops its reply and cuts the connection. Resolves when that has happened. */
  dropReply(match: RequestMatch) {
    return this.#once(match, (link, request) => link.dropReply(request));
  }

  /**
   * Once: keeps the request back and cuts only the client's side. `deliver()` waits until a client has connected since,
   * then sends the request on the old connection to the server, and resolves when the server has answered.
   */
  holdRequest(match: RequestMatch) {
    return this.#once(match, async (link, request) => {
      const acceptedBefore = this.accepted;
      const send = await link.hold(request);
      return { deliver: () => until(() => this.accepted > acceptedBefore, 'the client to reconnect').then(send) };
    });
  }

  protected async release() {
    this.#listener.close();
    this.cut();
  }

  #once<T>(match: RequestMatch, fault: (link: Link, request: Buffer) => Promise<T>) {
    return new Promise<T>((resolve) => {
      this.#faults.push({ match, strike: (link, request) => resolve(fault(link, request)) });
    });
  }

  #intercept(link: Link, request: Buffer) {
    const index = this.#faults.findIndex(({ match }) => matches(match, request));
    if (index >= 0) this.#faults.splice(index, 1)[0].strike(link, request);
    return index >= 0;
  }

  #accept(client: Socket) {
    if (this.#refusing) {
      this.refused++;
      client.on('error', () => {}).resetAndDestroy();
      return;
    }
    this.accepted++;
    const server = connect({ host: '127.0.0.1', port: this.target.port, noDelay: true, allowHalfOpen: true });
    const link = new Link(client, server, { latency: () => this.latency, intercept: this.#intercept.bind(this) });
    link.setStalled(this.#stallingNew);
    this.#links.add(link);
    for (const socket of [client, server]) {
      socket.on('close', () => client.destroyed && server.destroyed && this.#links.delete(link));
    }
  }
}

export const startProxy = TcpProxy.start;
