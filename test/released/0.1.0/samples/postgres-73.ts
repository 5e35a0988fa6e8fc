import { fromKysely, outbox } from 'ackline/postgres';
import type { Kysely } from 'kysely';

export function placeOrder(db: Kysely<{ orders: { id: string } }>, id: string) {
  return db.transaction().execute(async (tx) => {
    await tx.insertInto('orders').values({ id }).execute();
    await outbox.publish(fromKysely(tx), 'orders', { id }, { id });
  });
}
