import { addAbortListener } from 'node:events';
import http, { type IncomingMessage } from 'node:http';
import https from 'node:https';
import { type Message, Unavailable } from '../../index.js';
import { MB } from '../../util/units.js';
import { hostOf } from '../../web/guards.js';
import type { Target } from './options.js';
import type { Post } from './request.js';

/** A response, and as much of its body as was read. */
export interface Reply {
  response: IncomingMessage;
  body: Buffer;
  isWhole: boolean;
}

/** No result may be larger than this. */
export const LARGEST_REPLY = MB;

/** The service closed a kept connection just as it was used again. */
class StaleSocket extends Error {}

type Abortable = Pick<Message, 'signal'>;

/** A message's signal is made when it is first read, which is slow. A request that ends sooner than this needs none. */
const LISTEN_AFTER = 100;

/** Returns a function that stops listening. */
function onAbort(run: Abortable, listener: (reason: unknown) => void): () => void {
  let listening: Disposable | undefined;
  const timer = setTimeout(() => {
    listening = addAbortListener(run.signal, () => listener(run.signal.reason));
  }, LISTEN_AFTER);
  return () => {
    clearTimeout(timer);
    listening?.[Symbol.dispose]();
  };
}

function read(response: IncomingMessage, done: (reply: Reply) => void): void {
  const chunks: Buffer[] = [];
  let size = 0;
  response.on('data', (chunk: Buffer) => {
    chunks.push(chunk);
    size += chunk.length;
    if (size > LARGEST_REPLY) response.destroy();
  });
  // The status has told the outcome already, so a body that breaks off is no failure.
  response.on('close', () => {
    done({ response, body: Buffer.concat(chunks), isWhole: response.complete && size <= LARGEST_REPLY });
  });
}

/** Posts to one URL over kept connections. Node's own client follows no redirect. */
export class Client {
  readonly #request: typeof http.request;
  readonly #host: string;
  readonly #port: string;
  readonly #path: string;
  readonly #headers: string[];
  readonly #kept: http.Agent;
  readonly #fresh: http.Agent;

  constructor({ url, headers, tls }: Target) {
    const { request, Agent } = url.protocol === 'https:' ? https : http;
    this.#request = request;
    this.#host = hostOf(url);
    this.#port = url.port;
    this.#path = url.pathname + url.search;
    this.#headers = Object.entries({ host: url.host, 'user-agent': 'ackline', ...headers }).flat();
    // The subscription's concurrency already limits the number of sockets.
    this.#kept = new Agent({ ...tls, keepAlive: true, maxFreeSockets: Infinity });
    this.#fresh = new Agent({ ...tls });
  }

  /** Rejects with `Unavailable` if no response comes. */
  async post(post: Post, run: Abortable): Promise<Reply> {
    try {
      return await this.#send(post, run, this.#kept);
    } catch (error) {
      if (!(error instanceof StaleSocket)) throw error;
      run.signal.throwIfAborted();
      // The other kept connections may be just as stale.
      return this.#send(post, run, this.#fresh);
    }
  }

  #send({ headers, body }: Post, run: Abortable, agent: http.Agent): Promise<Reply> {
    return new Promise((resolve, reject) => {
      const request = this.#request({
        host: this.#host,
        port: this.#port,
        path: this.#path,
        method: 'POST',
        // Node takes a list here too, though its types for version 20 do not say so.
        headers: this.#headers.concat(headers) as unknown as http.OutgoingHttpHeaders,
        agent,
      });
      const stopListening = onAbort(run, (reason) => {
        reject(reason);
        request.destroy();
      });

      let hasResponse = false;
      let cause: NodeJS.ErrnoException | undefined;
      request.on('response', (response) => {
        hasResponse = true;
        read(response, (reply) => {
          resolve(reply);
          // A service that has answered early may never read the rest of a large body.
          if (!request.writableFinished) request.destroy();
        });
      });
      request.on('error', (error) => {
        cause = error;
      });
      request.on('close', () => {
        stopListening();
        if (hasResponse) return;
        const isStale = request.reusedSocket && ['ECONNRESET', 'EPIPE', 'ETIMEDOUT'].includes(cause?.code ?? '');
        reject(isStale ? new StaleSocket() : new Unavailable('The service gave no answer', { cause }));
      });
      request.end(body);
    });
  }
}
