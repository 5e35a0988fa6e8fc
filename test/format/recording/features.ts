// Each function leaves one topic with all that a feature stores.
import { setTimeout as sleep } from 'node:timers/promises';
import { topic } from '../../../dist/esm/index.js';
import { startProxy, until } from '../../support/index.js';
import {
  BY,
  bus,
  FAR_OFF,
  keyOf,
  loseBus,
  loseWorker,
  obey,
  open,
  redis,
  runWorker,
  untilField,
  untilStats,
} from './support.js';

const { admin } = bus;
const range = (length: number) => Array.from({ length }, (_, index) => index);

/** Publishes messages that have these ids, and the same options. */
const publish = (to, ids: string[], options = {}) =>
  bus.publishMany(
    to,
    ids.map((id) => ({ id, data: id, ...options })),
  );

async function tenants() {
  const hooks = topic('hooks', { groups: ['sender'], redact: ['card'], dedupWindow: '1h' });
  const options = {
    perTenant: { concurrency: 5, rateLimit: { max: 1000, per: '1h' } },
    breaker: { failures: 2, probe: '1h' },
    retry: { base: 1, cap: 1, attempts: 100 },
    concurrency: 1,
  };
  const tenant = (name: string) => admin.tenant(hooks, 'sender', name);

  await publish(hooks, ['handled-quiet'], { tenant: 'quiet' });
  await bus.publish(hooks, { card: '4242' }, { id: 'dead-private', tenant: 'acme', key: 'k', priority: 'low' });
  await runWorker('hooks', 'sender', options, (g) => g.handled === 1 && g.dead === 1);
  await publish(hooks, ['down-1', 'down-2', 'down-3'], { tenant: 'failing' });
  await runWorker('hooks', 'sender', options, (g) => g.totals.retried >= 4);
  await admin.pause(hooks, 'sender', { tenant: 'failing', ...BY });
  await admin.setTenant(hooks, 'sender', 'limited', { rateLimit: { max: 1, per: '1h' } }, BY);
  await publish(hooks, ['limited-1', 'limited-2'], { tenant: 'limited' });
  await runWorker('hooks', 'sender', options, (g) => g.handled === 2);

  await admin.setTenant(hooks, 'sender', 'acme', { weight: 3, concurrency: 2, rateLimit: { max: 500, per: '1h' } }, BY);
  await admin.pause(hooks, 'sender', { key: 'frozen', tenant: 'acme', ...BY });
  await publish(hooks, ['frozen'], { tenant: 'acme', key: 'frozen' });
  await publish(hooks, ['held-high'], { tenant: 'acme', priority: 'high' });
  await loseBus(async (doomed) => {
    await doomed.subscribe(hooks, 'sender', obey, { ...options, lease: '1s' });
    await untilStats('hooks', 'sender', (g) => g.inFlight === 1 && g.blocked === 1);
    // So many that their lane has several chunks.
    await publish(
      hooks,
      range(60).map((n) => `bulk-${n}`),
      { tenant: 'bulk', priority: 'low' },
    );
    await until(async () => (await tenant('bulk')).waiting >= 50, 'the group to read ahead');
  });
}

/** Workers keep half of their slots from tenants whose last run timed out, so those still have their turns. */
async function slowTenants() {
  await publish('slow', ['held-1', 'held-2', 'held-3'], { tenant: 'hanging' });
  await publish(
    'slow',
    range(6).map((n) => `down-${n}`),
    { tenant: 'failing' },
  );
  const options = {
    concurrency: 1,
    timeout: 50,
    breaker: { failures: 1000 },
    retry: { base: 1, cap: 1, attempts: 100 },
  };
  await runWorker('slow', 'sender', options, (g) => g.totals.retried >= 12);
}

async function jobs() {
  const track = { track: '1h' };
  const work = async (message) => {
    if (message.id === 'tracked') return { file: 'report.pdf' };
    if (message.id === 'handled-slowly') return sleep(5100);
    await message.step('charge', () => ({ cents: 500 }));
    // This one is long enough to move the steps to a page.
    await message.step('render', () => 'x'.repeat(1100));
    await message.save({ page: 7 });
    return obey(message);
  };
  const options = { filter: ({ id }) => id !== 'filtered', idempotency: {} };

  await publish('jobs', ['tracked', 'filtered', 'handled-slowly', 'retrying-job', 'dead-undone'], track);
  await redis.client.xadd(keyOf('jobs', 'log'), '*', 'ackline', 1, 'id', 'tracked', 'data', 0);
  const undoing = { ...options, onDead() {} };
  await runWorker(
    'jobs',
    'runner',
    undoing,
    () => redis.client.hget(keyOf('jobs', 'state:runner'), 'longestRun'),
    work,
  );
  await runWorker('jobs', 'runner', undoing, (g) => g.handled === 2 && g.dead === 1 && g.onDeadPending === 0, work);
  await admin.redrive('jobs', 'runner', {}, BY);
  await runWorker('jobs', 'runner', undoing, (g) => g.totals.dead === 2 && g.onDeadPending === 0, work);

  await publish('jobs', ['dead-pending', 'dead-redriven'], track);
  const stuck = { ...options, onDead: ({ id, signal }) => id === 'dead-pending' && obey({ id: 'held', signal }) };
  await loseWorker('jobs', 'runner', stuck, (g) => g.dead === 3 && g.onDeadPending === 1, work);
  await admin.redrive('jobs', 'runner', { id: 'dead-redriven' }, BY);
  await bus.request('jobs', 'runner', 0, { id: 'asked', timeout: 1000 }).catch(() => {});
  await bus.publish('jobs', 0, { id: 'tracked-delayed', at: FAR_OFF, ...track });
}

async function strictOrder() {
  await publish('strict', ['dead-first', 'second', 'third'], { key: 'c1' });
  await runWorker('strict', 'ledger', { ordered: 'strict' }, (g) => g.dead === 1 && g.blocked === 2);
}

/** One group is paused while it turns order on. The other has finished, with a message that is out of turn. */
async function orderTurnedOn() {
  await publish('reordered', ['retrying-1', 'retrying-2', 'dead-3'], { key: 'c1' });
  for (const group of ['begun', 'done', 'loose']) {
    await runWorker('reordered', group, { ordered: false }, (g) => g.retrying === 2 && g.dead === 1);
  }
  await admin.pause('reordered', 'begun', BY);
  await runWorker('reordered', 'begun', {}, () => true);
  await admin.redrive('reordered', 'begun', {}, BY);
  await runWorker('reordered', 'done', {}, () => redis.client.hget(keyOf('reordered', 'state:done'), 'outOfTurn'));
}

/** A large group whose workers differ, and whose last heartbeats have found it idle. */
async function manyWorkers() {
  await loseBus(async (doomed) => {
    for (const n of range(6)) await doomed.subscribe('crowd', 'main', obey, { ordered: n > 0, lease: '1s' });
    await until(() => redis.client.exists(keyOf('crowd', 'idle:main')), 'the line of idle workers');
  });
}

async function outage() {
  await publish('outage', ['handled', ...range(6).map((n) => `down-${n}`)]);
  const options = { breaker: { failures: 2, probe: 300 }, retry: { base: 1, cap: 1 }, concurrency: 1 };
  const hasProbed = () => redis.client.hget(keyOf('outage', 'state:main'), 'probes');
  await runWorker('outage', 'main', options, hasProbed);
}

async function timers() {
  const reminders = topic('reminders', { groups: ['mailer'] });
  const cart = { timer: 'cart', tenant: 'acme', at: FAR_OFF };
  await bus.publish(reminders, 'first', cart);
  await bus.publish(reminders, 'replacement', { ...cart, id: 'timer', expires: '1h' });
  await bus.publish(reminders, 'cancelled', { at: FAR_OFF, timer: 'cancelled' });
  const { messages } = await admin.delayed(reminders, { timer: 'cancelled' });
  await admin.cancelDelayed(reminders, messages[0].handle, BY);
  // A producer's record lists what came too late in its last two batches.
  for (const _ of range(2)) await bus.cancel(reminders, 'none');
  // Repeating an id that another producer made closes that producer's record.
  await bus.publish(reminders, 'repeated', { id: 'mAAAAAAAAAAAA.0.1.000' });
}

async function schedules() {
  const reports = topic('reports', { groups: ['mailer'] });
  const yearly = { cron: '30 2 1 3 *', timeZone: 'Europe/Berlin', missed: 'skip' };
  await bus.schedule(reports, 'declared', { ...yearly, data: 'declared' });
  await bus.schedule(reports, 'kept', { ...yearly, data: 'kept', keep: true, tenant: 'acme', headers: { a: 'b' } });
  await bus.schedule(reports, 'deleted', { ...yearly, data: 'deleted' });
  await admin.deleteSchedule(reports, 'deleted', BY);
  await bus.schedule(reports, 'paused', { every: '1s', data: 'paused', keep: true });
  await untilStats('reports', 'mailer', (g) => g.waiting > 0);
  await admin.pauseSchedule(reports, 'paused', BY);

  // These two keys pick different partitions.
  for (const key of ['a', 'b']) {
    await bus.schedule(topic('moved', { partitions: 2 }), 'moved', { ...yearly, data: key, key, keep: true });
  }
}

/** The process dies in the middle of moving a schedule, so both copies are suspended. */
async function unfinishedMove() {
  await loseBus(async (doomed, proxy) => {
    const declare = (key: string) =>
      doomed.schedule(topic('moving', { partitions: 2 }), 'moving', { cron: '@yearly', data: key, key, keep: true });
    await declare('a');
    const suspended = proxy.dropReply('"winsTie"');
    declare('b').catch(() => {});
    await suspended;
  });
}

async function owedTicks() {
  await loseBus(async (doomed) => {
    const full = topic('full', { maxBytes: '4kb', groups: ['main'] });
    await doomed.schedule(full, 'owed', { every: '100ms', data: 'x'.repeat(200), keep: true });
    const stored = () => redis.client.hget(keyOf('full', 'schedules'), 'owed');
    await until(async () => (await stored()).includes('owedUntil'), 'a tick that waits for room', { timeout: 30_000 });
  });
}

/** An operator skips a message in each of the three places that cannot give one up at once. */
async function skips() {
  await publish('skipped', ['held-running']);
  await loseWorker('skipped', 'main', {}, (g) => g.inFlight === 1);
  await publish('skipped', ['unread', 'kept']);
  for (const id of ['held-running', 'unread']) await admin.skip('skipped', 'main', { id }, BY);

  await publish('shelved', ['held-kept', 'held-waiting']);
  await runWorker('shelved', 'main', {}, (g) => g.inFlight === 2);
  const { messages } = await admin.messages('shelved', 'main');
  const last = await redis.client.lindex(keyOf('shelved', 'ready:main'), -1);
  await admin.skip('shelved', 'main', { id: messages.find(({ handle }) => handle.includes(last)).id }, BY);
}

async function largeEntries() {
  await bus.publish(topic('files', { groups: ['unread'] }), 'x'.repeat(40_000), { id: 'held-large' });
  await loseWorker('files', 'running', {}, (g) => g.inFlight === 1 && g.oldestAgeMs > 0);
}

async function trimmed() {
  await publish(topic('trimmed', { history: { bytes: 0 } }), ['handled'], { track: '1h' });
  const worker = await bus.subscribe('trimmed', 'main', obey);
  await untilField(keyOf('trimmed', 'meta'), 'trackedHead');
  await worker.close();
  await publish('gone', ['gone']);
  await admin.deleteTopic('gone', BY);
}

/** A replay that has yet to start, and an unread entry that another client has deleted. */
async function replayAndLoss() {
  await publish(topic('replayed', { groups: ['behind'], history: { age: '3650d' } }), ['first', 'second', 'third']);
  await runWorker('replayed', 'again', {}, (g) => g.handled === 3);
  const [[last]] = await redis.client.xrevrange(keyOf('replayed', 'log'), '+', '-', 'COUNT', 1);
  await redis.client.xdel(keyOf('replayed', 'log'), last);
  await untilStats('replayed', 'behind', (g) => g.totals.lost === 1);
  await admin.replay('replayed', 'again', 'start', BY);
}

/** Another program's consumer has an entry pending in a group that Ackline has yet to take over. */
async function inherited() {
  await redis.client.xadd('legacy', '*', 'user_id', 7);
  await redis.client.xgroup('CREATE', 'legacy', 'audit', 0);
  await redis.client.xreadgroup('GROUP', 'audit', 'old', 'STREAMS', 'legacy', '>');
  await bus.publish(topic('inherited', { stream: 'legacy', groups: ['audit'] }), 'native');
  await admin.stats('inherited');
}

/** A last-seen time in the future is what a partition finds after the clock has been set back. */
async function clockStep() {
  const own = await open();
  await own.publish(topic('stepped', { groups: ['main'] }), 0, { id: 'before' });
  await redis.client.hincrby(keyOf('stepped', 'meta'), 'clockAt', 600_000);
  await own.publish('stepped', 0, { id: 'after' });
  await own.schedule('stepped', 'yearly', { cron: '@yearly', data: 0, keep: true });
  await untilField(keyOf('stepped', 'schedules:state'), 'skew');
  await own.close();
}

/** The stream is deleted, so Redis's own count of its entries starts again. */
async function deletedStream() {
  await publish(topic('emptied', { groups: ['main'] }), ['lost']);
  await redis.client.del(keyOf('emptied', 'log'));
  await publish('emptied', ['kept']);
}

/** Two workers are cut off, and only one returns. */
async function cutOff() {
  const proxies = [await startProxy(redis), await startProxy(redis)];
  const buses = await Promise.all(proxies.map(({ url }) => open(url)));
  for (const each of buses) await each.subscribe('cut', 'main', obey);
  for (const proxy of proxies) {
    proxy.refuse();
    proxy.cut();
  }
  await sleep(2500);
  proxies[0].resume();
  await untilField(keyOf('cut', 'state:main'), 'cutAt');
  await Promise.all(proxies.map((proxy) => proxy.stop()));
  await Promise.all(buses.map((each) => each.close({ timeout: 0 })));
}

/** A worker handles a message after it has been given up. The group is paused, so that has yet to take effect. */
async function lateSuccess() {
  await publish('late', ['late'], { track: '3650d' });
  await loseBus(async (doomed, proxy) => {
    const handle = async () => {
      proxy.stall();
      await admin.pause('late', 'main', BY);
      await runWorker('late', 'main', {}, (g) => g.inFlight === 0);
      proxy.resume();
      return 'done';
    };
    await doomed.subscribe('late', 'main', handle, { lease: '1s' });
    const records = () => redis.client.hvals(keyOf('late', 'records:main'));
    await until(async () => (await records()).join().includes('succeeded'), 'the late success', { timeout: 30_000 });
  });
}

/** The monitor finds its state lost, and then its clock set back. */
async function monitor() {
  const key = 'ackline:{monitor}:state';
  await redis.client.del(key);
  await untilField(key, 'lossAt');
  await untilField(key, 'clockAt');
  await redis.client.hincrby(key, 'clockAt', 600_000);
  await untilField(key, 'skew');
}

export const FEATURES = [
  ...[tenants, slowTenants, jobs, strictOrder, orderTurnedOn, manyWorkers, outage, timers, schedules, skips],
  ...[largeEntries, trimmed, replayAndLoss, inherited, clockStep, deletedStream, cutOff, lateSuccess, monitor],
  ...[unfinishedMove, owedTicks],
];

/** One message at each stage of being found to be poison, in a group named after the workers that it has cost. */
export async function recordCrashes() {
  await publish('poison', ['held-poison']);
  for (const deaths of [4, 1]) {
    const group = `lost-${deaths}`;
    for (const death of range(deaths)) {
      // A death counts against a suspect only if it is well apart from the one that made it a suspect.
      if (death === 2) await sleep(2000);
      let hasStarted = false;
      const handler = (message) => {
        hasStarted = true;
        return obey(message);
      };
      await loseWorker('poison', group, {}, () => hasStarted, handler);
    }
    // In a paused group, a worker takes the message back and does not run it.
    await admin.pause('poison', group, BY);
    await runWorker('poison', group, {}, (g) => g.inFlight === 0);
  }
}
