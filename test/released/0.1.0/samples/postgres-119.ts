import { outbox } from 'ackline/postgres';
import pg from 'pg';

const pool = new pg.Pool();

// { state: 'processing', groups: { billing: 'handled', email: 'dead' } }
console.log(await outbox.status(pool, 'orders', 'order-17'));

// { orders: { pending: 0, processing: 1, setAside: 0, oldestAgeMs: 0 } }
console.log(await outbox.stats(pool));
