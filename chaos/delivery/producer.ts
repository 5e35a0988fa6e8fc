import { setTimeout as sleep } from 'node:timers/promises';
import { connect, type Priority } from 'ackline';
import { config, random, record, sendSteadily } from '../member-process.js';
import { MIXES } from './mix.js';
import { isTransient, type Options, publish } from './publish.js';
import { declareSchedules, type Fate, GROUPS, type Order, orders } from './workload.js';

/** Quick handlers seldom overlap. This tenant's take long enough to fill its limit whenever a backlog forms. */
const SLOW_TENANT = 'slow';
const MOST_UNCONFIRMED = 1000;
/** Past this backlog the producer waits, so that a slow machine makes a run longer and not larger. */
const MOST_WAITING = 5000;
const BACKLOG_POLL_INTERVAL = 1000;

const mix = MIXES[config.mix];
const bus = await connect(config.redis);
await declareSchedules(bus);

let backlog = 0;

async function watchBacklog(): Promise<never> {
  for (; ; await sleep(BACKLOG_POLL_INTERVAL)) {
    const stats = await bus.admin.stats(orders).catch(() => undefined);
    backlog = Math.max(0, ...Object.values(stats?.groups ?? {}).map(({ waiting }) => waiting));
  }
}

/** Jobs fail far more often, since only a later run can meet a stored step. */
function chooseFate(isJob: boolean): Fate {
  const fails = random.oneIn(isJob ? 2 : mix.failureEvery);
  return fails ? random.pick<Fate>(['flaky', 'flaky', 'hopeless', 'refused']) : 'fine';
}

function chooseKey(): Pick<Options, 'tenant' | 'key'> {
  // A few hot keys nearly always have messages waiting.
  const [tenants, keys] = random.oneIn(mix.hotKeyEvery) ? [2, 2] : [mix.tenants, mix.keys];
  const tenant = random.oneIn(mix.slowTenantEvery) ? SLOW_TENANT : `t${random.between(1, tenants)}`;
  return {
    tenant: random.oneIn(mix.noTenantEvery) ? undefined : tenant,
    key: random.oneIn(10) ? undefined : `${config.name}/k${random.between(1, keys)}`,
  };
}

function chooseWork(tenant: string | undefined): number {
  if (tenant === SLOW_TENANT) return random.between(20, 40);
  return random.oneIn(mix.sleepEvery) ? random.between(1, 20) : 0;
}

async function cancel(message: string, { key, tenant }: Options): Promise<void> {
  record({ event: 'cancel', message });
  try {
    record({ event: 'cancel-answer', message, answer: await bus.cancel(orders, message, { key, tenant }) });
  } catch (error) {
    // A second call would not say what the first did, so the cancel stays unanswered.
    if (!isTransient(error)) throw error;
  }
}

async function send(serial: number): Promise<void> {
  const message = `${config.name}/${serial}`;
  const isJob = random.oneIn(mix.jobEvery);
  const fates = Object.fromEntries(GROUPS.map((group) => [group, chooseFate(isJob)]));
  const delay = random.oneIn(mix.delayEvery) ? random.between(50, 1500) : undefined;
  const timer = delay && random.oneIn(2) ? message : undefined;
  // Half of the cancels race the due time.
  const cancelAfter = delay && (random.oneIn(2) ? delay + random.between(-30, 10) : random.between(0, delay));
  const isCancelled = timer !== undefined && !random.oneIn(4);
  const { key, tenant } = chooseKey();
  const priority = random.oneIn(mix.priorityEvery) ? random.pick<Priority>(['high', 'low']) : undefined;
  const options: Options = { id: random.oneIn(10) ? message : undefined, key, tenant, priority, delay, timer };
  // A redrive could bring a job back after its follow-up's id has been forgotten.
  const followedUpBy = !isJob && random.oneIn(mix.followUpEvery) ? random.pick(GROUPS) : undefined;
  const order: Order = { message, fates, work: chooseWork(tenant), isJob, followedUpBy };

  await publish(bus, record, order, options);
  if (isCancelled) await sleep(cancelAfter).then(() => cancel(message, options));
}

void watchBacklog();
sendSteadily(MOST_UNCONFIRMED, send, { gap: mix.gap, mustWait: () => backlog > MOST_WAITING });
