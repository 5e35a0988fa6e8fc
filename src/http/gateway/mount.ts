import type { IncomingMessage, ServerResponse } from 'node:http';
import { type Bus, OptionError } from '../../index.js';
import { createApp } from './app.js';
import { alreadyRead, headersOf, type Incoming, tooLarge } from './exchange.js';
import { fromNode, type RoutedRequest, send } from './node.js';
import { type GatewayOptions, readGatewayOptions } from './options.js';

/** The gateway, for a server of your own. It starts nothing that would need closing. */
export interface Gateway {
  /** For `node:http` and Express. Mount it before any body parser. */
  handler(request: IncomingMessage, response: ServerResponse): Promise<void>;
  /** For servers that take a `Request` and give a `Response`. */
  fetch(request: Request): Promise<Response>;
}

function fromFetch(request: Request): Incoming {
  const { origin, pathname, search } = new URL(request.url);
  return {
    method: request.method,
    origin,
    target: pathname + search,
    header: (name) => request.headers.get(name) ?? undefined,
    headers: () => request.headers,
    async body(limit) {
      if (request.bodyUsed) throw alreadyRead();
      const chunks: Uint8Array[] = [];
      let left = limit;
      for await (const chunk of request.body ?? []) {
        left -= chunk.length;
        if (left < 0) throw tooLarge(limit);
        chunks.push(chunk);
      }
      return Buffer.concat(chunks);
    },
  };
}

/** Makes the gateway for a server of your own. It cannot tell who reaches that server, so you must say who may. */
export function createGateway(bus: Bus, options: GatewayOptions): Gateway {
  const settings = readGatewayOptions(options, 'createGateway');
  if (!settings.token && !settings.authorize) {
    throw new OptionError(
      'createGateway needs a token or an authorize function, or anyone who reaches your server could publish. ' +
        'If your own sign-in already guards its path, pass authorize: () => true',
    );
  }
  const app = createApp(bus, settings);
  const hasPath = (settings.path ?? '/') !== '/';
  return {
    async handler(request: RoutedRequest, response) {
      send(response, await app(fromNode(request, (hasPath && request.originalUrl) || request.url)));
    },
    async fetch(request) {
      const answer = await app(fromFetch(request));
      return new Response(JSON.stringify(answer.body), { status: answer.status, headers: headersOf(answer) });
    },
  };
}
