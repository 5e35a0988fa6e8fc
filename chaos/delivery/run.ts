import { setTimeout as sleep } from 'node:timers/promises';
import { type Bus, connect } from 'ackline';
import type { TestClock } from '../../test/support/index.js';
import { clockFaults } from '../clock-faults.js';
import { drain } from '../drain.js';
import { openLedger, type Recorder, readLedger, type TallyEvent } from '../ledger.js';
import { Member } from '../member.js';
import { killAndReplace, killFleet, networkFaults, workerFaults } from '../member-faults.js';
import { allows, type Fault, type Faults, type Plan, runSchedule } from '../schedule.js';
import type { Servers } from '../servers.js';
import { PRODUCERS, WORKERS } from '../settings.js';
import { loadFormat1 } from '../upgrade/load.js';
import type { Verdict } from '../verdict.js';
import { timeToShowStall } from './allowances.js';
import { check } from './check.js';
import { publishWithFollowUps } from './follow-ups.js';
import { MIXES } from './mix.js';
import { redriveJobs } from './redrives.js';
import { requireReuse } from './steps.js';
import { GROUPS, type Order, orders, SCHEDULES } from './workload.js';

/** Longer than a producer relies on what it last saw of a server. */
const QUIET_TIME = 2500;

async function readTallies(bus: Bus): Promise<TallyEvent[]> {
  const { groups, delayed } = await bus.admin.stats(orders);
  return Object.entries(groups).map(([group, { handled, dead, waiting, inFlight, retrying }]) => ({
    event: 'tally',
    group,
    settled: handled + dead,
    unsettled: waiting + inFlight + retrying + delayed,
  }));
}

/** Deletes each schedule once it has had the time to publish what it owes. The checker finds any tick that it has not. */
async function endSchedules(bus: Bus, record: Recorder, clock: TestClock | undefined): Promise<void> {
  for (const { name } of SCHEDULES) record({ event: 'unschedule', schedule: name });
  const end = clock?.now() ?? Date.now();
  for (const { name, every } of SCHEDULES) {
    await drain(async () => {
      const { last } = await bus.admin.schedule(orders, name);
      return Math.max(Math.floor(end / every) * every - (last?.getTime() ?? 0), 0);
    });
    await bus.unschedule(orders, name);
  }
}

/** Lets the workers finish, and copies into the ledger what Redis then holds. */
async function recordFinalState(servers: Servers, record: Recorder, clock: TestClock | undefined): Promise<void> {
  await using bus = await connect(servers.connection);
  await endSchedules(bus, record, clock);
  await drain(async () => (await readTallies(bus)).reduce((sum, { unsettled }) => sum + unsettled, 0));
  for (const tally of await readTallies(bus)) record(tally);
  for (const group of GROUPS) {
    for await (const { data } of bus.admin.deadLetters(orders, group)) {
      record({ event: 'letter', group, message: (data as Order).message });
    }
  }
}

function faultsOf(servers: Servers, workers: Member[], producers: Member[], record: Recorder): Faults {
  const faults: Faults = { ...workerFaults(workers), ...networkFaults(servers, workers, producers), ...servers.faults };
  faults['kill-fleet'] = (random) => killFleet([...workers, ...producers], random);
  for (const name of ['fill-memory', 'crowd-memory']) {
    const fill = faults[name] as Fault;
    faults[name] = async (random) => {
      await publishWithFollowUps(servers, random, record);
      await fill(random);
    };
  }
  const killRedis = faults['kill-redis'];
  if (killRedis) {
    faults['kill-worker-and-redis'] = (random) => killAndReplace(random.pick(workers), () => killRedis(random));
  }
  const { failOver } = servers;
  if (failOver) {
    faults['quiet-failover'] = async (random) => {
      const producer = random.pick(producers);
      producer.signal('SIGSTOP');
      await sleep(QUIET_TIME);
      return failOver(() => producer.signal('SIGCONT'));
    };
  }
  return faults;
}

/** Publishes and handles messages through the plan's faults, and checks the ledger. `clock` is that of the servers. */
export async function runDelivery(plan: Plan, servers: Servers, clock?: TestClock): Promise<Verdict> {
  const record = openLedger(plan.ledger);
  const upgrade = allows(plan, 'upgrade') ? await loadFormat1(servers, plan.ledger) : undefined;
  const workers = await Member.startAll(new URL('worker.ts', import.meta.url), WORKERS, plan, servers);
  if (upgrade) record(upgrade());
  for (const { name, every } of SCHEDULES) record({ event: 'schedule', schedule: name, every });
  const producers = await Member.startAll(new URL('producer.ts', import.meta.url), PRODUCERS, plan, servers);

  const faults = { ...faultsOf(servers, workers, producers, record), ...(clock && clockFaults(clock, record)) };
  const rest = { ...plan, faults: plan.faults - (upgrade ? 1 : 0) };
  const redriven = new Set<string>();
  await runSchedule(rest, faults, [...workers, ...producers], record, async (index, previous) => {
    // An outage hides stalls, so every second fault leaves time to find those of the one before. The others follow at
    // once, and meet a fleet that has only just reconnected.
    if (previous && index % 2 === 0) {
      await sleep(Math.max(previous.mendedAt + timeToShowStall(previous.name) - Date.now(), 0));
    }
    // However quickly the faults pass, they are spread over the messages.
    const share = Math.floor((plan.messages * index) / rest.faults);
    const sent = (): number => producers.reduce((sum, producer) => sum + producer.sent, 0);
    await drain(async () => Math.max(share - sent(), 0));
    await redriveJobs(servers, redriven, record);
  });

  plan.report('draining');
  await Promise.all(producers.map((producer) => producer.stop()));
  await recordFinalState(servers, record, clock);
  await Promise.all(workers.map((worker) => worker.stop()));
  plan.report('checking');
  return requireReuse(check(readLedger(plan.ledger), GROUPS, MIXES[plan.mix].tenantLimits));
}
