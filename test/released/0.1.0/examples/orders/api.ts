// Takes orders over HTTP. It never talks to Redis, so it keeps selling while Redis is down.
import { serve } from '@hono/node-server';
import { outbox } from 'ackline/postgres';
import { Hono } from 'hono';
import { bodyLimit } from 'hono/body-limit';
import { Order, orders, pool, stopped } from './shared.js';

const app = new Hono();

app.post('/orders', bodyLimit({ maxSize: 4096 }), async (c) => {
  const { data: order, error } = Order.safeParse(await c.req.json().catch(() => undefined));
  if (!order) return c.json({ issues: error.issues }, 400);

  const tx = await pool.connect();
  try {
    await tx.query('BEGIN');
    const insert = 'INSERT INTO orders VALUES ($1, $2, $3) ON CONFLICT DO NOTHING';
    const { rowCount: isNew } = await tx.query(insert, [order.id, order.customer, order.cents]);
    // The order and its message are committed together, or not at all.
    if (isNew) await outbox.publish(tx, orders, order, { id: order.id, key: order.customer });
    await tx.query('COMMIT');
    tx.release();
    return c.json({ id: order.id }, isNew ? 201 : 200);
  } catch (failure) {
    tx.release(true);
    throw failure;
  }
});

app.get('/orders/:id', async (c) => {
  const status = await outbox.status(pool, orders, c.req.param('id'));
  return status ? c.json(status) : c.notFound();
});

const server = serve({ fetch: app.fetch, hostname: '127.0.0.1', port: Number(process.env.PORT ?? 3000) }, ({ port }) =>
  console.log(`Taking orders at http://127.0.0.1:${port}/orders`),
);
await stopped;
server.close(() => pool.end());
