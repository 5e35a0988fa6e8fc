import type { IncomingMessage, ServerResponse } from 'node:http';
import { SECOND } from '../../util/units.js';
import { Refusal } from '../../web/refusal.js';
import { type Answer, alreadyRead, headersOf, type Incoming, tooLarge } from './exchange.js';

/** What Express and its body parsers add. */
export type RoutedRequest = IncomingMessage & { originalUrl?: string; body?: unknown; rawBody?: unknown };

/** How long a refused client may go on sending. */
const LINGER = 2 * SECOND;

const brokeOff = (): Refusal => new Refusal(400, 'The body broke off.');

/** Some parsers keep the bytes that they have read, as `express.raw()` does. Nothing else of theirs can be trusted. */
async function keptBody({ rawBody, body, readableEnded }: RoutedRequest, limit: number): Promise<Uint8Array> {
  const bytes = rawBody ?? body;
  if (!readableEnded || !(bytes instanceof Uint8Array)) throw alreadyRead();
  if (bytes.length > limit) throw tooLarge(limit);
  return bytes;
}

function readBody(request: IncomingMessage, limit: number): Promise<Uint8Array> {
  return new Promise((resolve, reject) => {
    // The client may have gone while `authorize` ran, and then no event would come.
    if (request.destroyed) return reject(brokeOff());
    const chunks: Buffer[] = [];
    let size = 0;
    const take = (chunk: Buffer): void => {
      size += chunk.length;
      if (size <= limit) return void chunks.push(chunk);
      chunks.length = 0;
      request.off('data', take);
      reject(tooLarge(limit));
    };
    // A listener alone does not restart a request that middleware has paused.
    request.on('data', take).resume();
    request.on('end', () => resolve(chunks.length === 1 ? (chunks[0] as Buffer) : Buffer.concat(chunks)));
    request.on('error', () => reject(brokeOff()));
  });
}

/** `beforeBody` runs once the request has passed every check that needs no body. */
export function fromNode(request: RoutedRequest, target: string | undefined, beforeBody?: () => void): Incoming {
  const { headers } = request;
  return {
    method: request.method ?? '',
    origin: `http://${headers.host ?? ''}`,
    target: target ?? '',
    header: (name) => headers[name] as string | undefined,
    headers: () => new Headers(headers as Record<string, string>),
    body(limit) {
      beforeBody?.();
      const isTouched = request.readableEnded || request.readableDidRead || request.readableEncoding !== null;
      return isTouched ? keptBody(request, limit) : readBody(request, limit);
    },
  };
}

export function send(response: ServerResponse, answer: Answer): void {
  const { req: request } = response;
  const text = JSON.stringify(answer.body);
  const headers = headersOf(answer);
  headers['content-length'] = String(Buffer.byteLength(text));
  if (request.complete || answer.status === 200) return void response.writeHead(answer.status, headers).end(text);

  // Many clients read nothing until they have sent everything, and would see a reset in place of the refusal.
  // So the rest of the body is dropped as it comes, for a moment, before the connection is closed.
  response.writeHead(answer.status, { ...headers, connection: 'close' }).write(text);
  const timer = setTimeout(() => response.end(), LINGER).unref();
  response.once('close', () => clearTimeout(timer));
  request.once('end', () => response.end()).resume();
}
