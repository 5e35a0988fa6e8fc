import { hash } from 'node:crypto';
import { script, style } from 'virtual:dashboard-client';
import type { MiddlewareHandler } from 'hono';
import { secureHeaders } from 'hono/secure-headers';

const ICON = encodeURIComponent(
  '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 20 20"><rect width="20" height="20" rx="5" fill="#2f5fd0"/>' +
    '<path d="M4 11h3l2 3 4-8h3" fill="none" stroke="#fff" stroke-width="2" stroke-linejoin="round"/></svg>',
);

/** The whole client. It refers to no other file, so it works under any path. */
export const PAGE = `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Ackline</title>
<link rel="icon" href="data:image/svg+xml,${ICON}">
<style>${style}</style>
<script type="module">${script}</script>
<noscript>The dashboard needs JavaScript.</noscript>
</html>`;

const digestOf = (source: string): string => `'sha256-${hash('sha256', source, 'base64')}'`;

/** The browser runs the page's own script and style, and nothing else. */
export const securityHeaders: MiddlewareHandler = secureHeaders({
  contentSecurityPolicy: {
    defaultSrc: ["'none'"],
    scriptSrc: [digestOf(script)],
    styleSrc: [digestOf(style)],
    connectSrc: ["'self'"],
    imgSrc: ['data:'],
    baseUri: ["'none'"],
    formAction: ["'none'"],
    frameAncestors: ["'none'"],
    requireTrustedTypesFor: ["'script'"],
  },
  xFrameOptions: 'DENY',
  // Under Hono's default, `no-referrer`, a browser may send `Origin: null` with the page's own posts.
  referrerPolicy: 'same-origin',
  // These two apply to the whole host, which a mounted dashboard shares with its application.
  strictTransportSecurity: false,
  originAgentCluster: false,
  // Over plain HTTP, browsers ignore it and log an error.
  crossOriginOpenerPolicy: false,
});

/** Answers have messages' data in them, so no cache may keep one. */
export const noStore: MiddlewareHandler = async (context, next) => {
  await next();
  context.header('cache-control', 'no-store');
};
