import { createServer, type RequestListener } from 'node:http';
import type { Bus } from 'ackline';
import { createDashboard } from 'ackline/dashboard';
import type { Hono } from 'hono';

declare const bus: Bus, site: RequestListener, hono: Hono, app: { use(path: string, handler: RequestListener): void };

const dashboard = createDashboard(bus, {
  path: '/queues',
  hosts: ['ops.example.com'],
  token: process.env.DASHBOARD_TOKEN,
});

// Express
app.use('/queues', dashboard.handler);
// node:http
createServer((request, response) => (request.url?.startsWith('/queues') ? dashboard.handler : site)(request, response));
// Hono, or any server on Node that takes a Request and gives a Response
hono.all('/queues/*', (context) => dashboard.fetch(context.req.raw));

await dashboard.close(); // before bus.close()
