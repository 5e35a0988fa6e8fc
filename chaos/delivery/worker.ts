import { setTimeout as sleep } from 'node:timers/promises';
import { connect, DeadLetter, type Message } from 'ackline';
import type { Outcome } from '../ledger.js';
import { config, record, serve } from '../member-process.js';
import { LEASE } from '../settings.js';
import { watchForStarvation } from '../starvation.js';
import { runJob } from './job.js';
import { MIXES } from './mix.js';
import { publish } from './publish.js';
import {
  ATTEMPTS,
  declareSchedules,
  type Fate,
  GROUPS,
  JOB_FAILURE,
  type Order,
  orders,
  plainOrder,
} from './workload.js';

const worker = config.name;
let runs = 0;

function outcomeOf(fate: Fate | undefined, attempt: number): Outcome {
  if (fate === 'fine') return 'handled';
  if (fate === 'refused') return 'dead';
  if (attempt < ATTEMPTS) return 'failed';
  return fate === 'flaky' ? 'handled' : 'dead';
}

/** The ledger's name for a message. It learns of a tick only here. */
function introduce({ data, scheduledAt, tenant }: Message<Order>): string {
  if (!scheduledAt) return data.message;
  const [schedule, time] = [data.message, scheduledAt.getTime()];
  const message = `${schedule}@${time}`;
  record({ event: 'tick', message, schedule, time, tenant });
  return message;
}

/** Its id makes it one message, however often the handler runs. The follow-ups of one key have a key in common. */
function followUp(group: string, { data, key, tenant }: Message<Order>): Promise<void> {
  const id = `${data.message}/follow-up`;
  return publish(bus, record, plainOrder(id), { id, key: key && `${key}/${group}`, tenant }, true);
}

async function handle(group: string, message: Message<Order>): Promise<void> {
  const { data, attempt } = message;
  const run = ++runs;
  record({ event: 'start', worker, run, group, message: introduce(message), attempt });
  if (data.work > 0) await sleep(data.work);
  const fate = data.fates[group];
  const outcome = outcomeOf(fate, attempt);
  try {
    if (data.followedUpBy === group) await followUp(group, message);
    // A job that is to fail gets one stage further with each attempt.
    if (data.isJob) await runJob(message, run, outcome === 'handled' ? Infinity : attempt);
  } catch (error) {
    record({ event: 'end', worker, run, outcome: 'fenced' });
    throw error;
  }
  record({ event: 'end', worker, run, outcome });
  const why = data.isJob ? JOB_FAILURE : 'Failed';
  if (outcome !== 'handled') throw fate === 'refused' ? new DeadLetter(why) : new Error(why);
}

watchForStarvation(worker, record);
const bus = await connect(config.redis);
const options = { concurrency: 50, lease: LEASE, retry: { attempts: ATTEMPTS, base: 10, cap: 50 } };
const subscriptions = await Promise.all(
  GROUPS.map((group) =>
    bus.subscribe(orders, group, (message) => handle(group, message), {
      ...options,
      perTenant: { concurrency: MIXES[config.mix].tenantLimits[group] },
    }),
  ),
);
await declareSchedules(bus);

serve({
  async isHealthy() {
    // A round trip to every partition, behind the calls that a fault had held up.
    await bus.admin.stats(orders);
    return subscriptions.every(({ trouble }) => trouble === undefined);
  },
  finish: () => bus.close(),
});
