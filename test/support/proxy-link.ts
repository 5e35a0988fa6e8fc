import { once } from 'node:events';
import type { Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';

/** Time for the rest of a request that spans several reads to arrive, before its connection is cut. */
const REST_OF_REQUEST_MS = 25;

/** One direction of a connection. It delivers bytes, and then the close, in order. */
class Direction {
  readonly #queue: { due: number; bytes?: Buffer }[] = [];
  readonly #from: Socket;
  readonly #to: Socket;
  #stalled = false;
  #timer?: NodeJS.Timeout;

  constructor(from: Socket, to: Socket) {
    this.#from = from;
    this.#to = to.on('drain', () => this.#flush());
  }

  /** Without `bytes`, closes the far side. */
  send(latency: number, bytes?: Buffer) {
    this.#queue.push({ due: performance.now() + latency, bytes });
    this.#flush();
  }

  setStalled(stalled: boolean) {
    this.#stalled = stalled;
    this.#flush();
  }

  #flush() {
    clearTimeout(this.#timer);
    while (!this.#stalled && this.#queue.length > 0) {
      const { due, bytes } = this.#queue[0];
      if (due > performance.now()) {
        this.#timer = setTimeout(() => this.#flush(), due - performance.now());
        break;
      }
      this.#queue.shift();
      if (bytes) this.#to.write(bytes);
      else this.#to.destroySoon();
    }
    if (this.#stalled || this.#to.writableNeedDrain) this.#from.pause();
    else this.#from.resume();
  }
}

interface LinkOwner {
  latency(): number;
  /** Returns true if a fault has taken the request over. */
  intercept(link: Link, request: Buffer): boolean;
}

/** A client's connection to the proxy, joined to the proxy's connection to the server. */
export class Link {
  readonly client: Socket;
  readonly server: Socket;
  readonly #requests: Direction;
  readonly #replies: Direction;
  /** Set once a fault has taken over: it gets the client's bytes, and the client hears nothing more. */
  #divert?: (bytes: Buffer) => void;

  constructor(client: Socket, server: Socket, owner: LinkOwner) {
    this.client = client.on('error', () => {});
    this.server = server.on('error', () => {});
    this.#requests = new Direction(client, server);
    this.#replies = new Direction(server, client);

    client.on('data', (bytes: Buffer) => {
      if (this.#divert) this.#divert(bytes);
      else if (!owner.intercept(this, bytes)) this.#requests.send(owner.latency(), bytes);
    });
    server.on('data', (bytes: Buffer) => this.#divert || this.#replies.send(owner.latency(), bytes));
    for (const event of ['end', 'close']) {
      client.on(event, () => this.#divert || this.#requests.send(owner.latency()));
      server.on(event, () => this.#replies.send(owner.latency()));
    }
  }

  setStalled(stalled: boolean) {
    this.#requests.setStalled(stalled);
    this.#replies.setStalled(stalled);
  }

  cut() {
    this.client.destroy();
    this.server.destroy();
  }

  async dropReply(request: Buffer) {
    this.#divert = (bytes) => this.#requests.send(0, bytes);
    await this.#sendUnheard(request);
    this.client.destroy();
  }

  /** Cuts the client off, and returns a function that delivers what it had sent. */
  async hold(request: Buffer) {
    const held = [request];
    this.#divert = (bytes) => held.push(bytes);
    await sleep(REST_OF_REQUEST_MS);
    this.client.destroy();
    return () => {
      const answered = this.#sendUnheard(Buffer.concat(held));
      // The cut may have come in the middle of a long request. The server then has nothing to answer, but hangs up.
      this.server.end();
      return answered;
    };
  }

  /** Sends a request, waits for the server to answer or hang up, and closes the server's side. */
  async #sendUnheard(request: Buffer) {
    if (this.server.destroyed) throw new Error('The connection to the server closed before the request was delivered.');
    this.#requests.send(0, request);
    await Promise.race([once(this.server, 'data'), once(this.server, 'close')]).catch(() => {});
    await sleep(REST_OF_REQUEST_MS);
    this.#requests.send(0);
  }
}
