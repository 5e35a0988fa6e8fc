import { randomInt } from 'node:crypto';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Argument, InvalidArgumentError, Option, program } from 'commander';
import { stopAll, TestClock } from '../test/support/index.js';
import { CLOCK_FAULTS } from './clock-faults.js';
import { MIXES } from './delivery/mix.js';
import { runDelivery } from './delivery/run.js';
import { hashTags } from './delivery/workload.js';
import { choosePieces, type Piece } from './long/pieces.js';
import { type LongOptions, reportTotals, runLong } from './long/run.js';
import { runOutbox } from './outbox/run.js';
import { printTable, printViolations } from './report.js';
import { allows, type Plan } from './schedule.js';
import { cluster, type Servers, sentinel, standalone, stockSentinel } from './servers.js';
import type { Verdict } from './verdict.js';

type Run = (plan: Plan) => Promise<Verdict>;

function deliveryOn(start: (clock?: TestClock) => Promise<Servers>): Run {
  return async (plan) => {
    // A clock that can be set slows each of Redis's commands, so only a run that may set it has one.
    const clock = CLOCK_FAULTS.some((fault) => allows(plan, fault)) ? new TestClock() : undefined;
    return runDelivery(plan, await start(clock), clock);
  };
}

const RUNS = {
  standalone: deliveryOn((clock) => standalone('always', clock)),
  sentinel: deliveryOn(sentinel),
  'stock-sentinel': deliveryOn(stockSentinel),
  cluster: deliveryOn((clock) => cluster(hashTags, clock)),
  outbox: runOutbox,
  unchecked: deliveryOn((clock) => standalone('none', clock)),
};
type RunName = keyof typeof RUNS;

/** About what a fault takes, with the calm before it. The messages are paced to last as long as the faults. */
const SECONDS_PER_FAULT = 3;

function count(text: string): number {
  if (!/^[1-9]\d{0,6}$/.test(text)) throw new InvalidArgumentError('Give a whole number from 1 to 9999999.');
  return Number(text);
}

function pieces(text: string): Piece[] {
  try {
    return choosePieces(text);
  } catch (error) {
    throw new InvalidArgumentError((error as Error).message);
  }
}

/** Each piece of the long run sets these options itself. */
const OF_ONE_RUN = ['messages', 'faults', 'rate', 'mix', 'only', 'except', 'keep'];
const ofLongRun = (flags: string, description: string): Option => new Option(flags, description).conflicts(OF_ONE_RUN);

program
  .name('npm run chaos --')
  .description('Breaks Redis, workers and the network under load, then checks a ledger for broken promises.')
  .addArgument(
    new Argument('[runs...]', 'what to run, one after another')
      .choices(Object.keys(RUNS))
      .default(['standalone', 'sentinel', 'cluster'], 'standalone sentinel cluster'),
  )
  .option('--messages <count>', 'the least number of messages in each run (default: 20000, or 4000 transfers)', count)
  .option('--faults <count>', 'the number of faults in each run', count, 16)
  .option('--rate <count>', 'the most messages a second (default: so that they last as long as the faults)', count)
  .addOption(new Option('--mix <name>', 'what the messages are like').choices(Object.keys(MIXES)).default('rich'))
  .addOption(new Option('--seed <text>', 'decides the faults and messages').default(`${randomInt(1e6)}`, 'random'))
  .option('--only <faults>', 'use only these faults, separated by commas', (text) => text.split(','))
  .option('--except <faults>', 'leave out these faults', (text) => text.split(','))
  .option('--keep', 'keep the ledger and logs of a run that passes')
  .option('--json', 'print the figures as JSON')
  .addOption(ofLongRun('--long', '10,000,000 messages and 2,000 faults, in the pieces that have no result yet'))
  .addOption(
    ofLongRun('--pieces <list>', 'only these pieces of the long run, as in 1-10,14')
      .argParser(pieces)
      .implies({ long: true }),
  )
  .addOption(ofLongRun('--totals', 'add up the saved results of the long run, and run nothing').conflicts('pieces'))
  .option('--results <file>', 'where the results of the long run are saved', '.ackline/chaos-results.jsonl')
  .parse();

const options = program.opts<
  Pick<Plan, 'faults' | 'seed' | 'only' | 'except' | 'mix'> & {
    messages?: number;
    rate?: number;
    keep?: true;
    long?: true;
    totals?: true;
  } & LongOptions
>();

/** Runs under a deadline that only a hang can reach. A failure leaves its ledger and logs behind. */
async function perform(name: RunName): Promise<Verdict> {
  const { messages = name === 'outbox' ? 4000 : 20_000, faults, only, except, mix } = options;
  const folder = mkdtempSync(join(tmpdir(), `ackline-chaos-${name}-`));
  const began = performance.now();
  const seconds = (): number => Math.round((performance.now() - began) / 1000);
  const report = (progress: string): void => console.error(`${name} ${seconds()}s: ${progress}`);
  const abandon = (cause: unknown): never => {
    report(`${cause}\nThe run could not finish. Its ledger and logs are in ${folder}`);
    // Every process that it started ends with this one.
    process.exit(2);
  };

  const deadline = setTimeout(abandon, 120_000 + faults * 30_000 + messages * 5, 'Out of time');
  const rate = options.rate ?? messages / (faults * SECONDS_PER_FAULT);
  const plan = {
    seed: `${options.seed}/${name}`,
    messages,
    rate,
    faults,
    only,
    except,
    mix,
    ledger: join(folder, 'ledger'),
    report,
  };
  const { figures, violations } = await RUNS[name](plan).catch(abandon);
  await stopAll();
  clearTimeout(deadline);

  printViolations(violations);
  if (violations.length > 0) report(`FAILED. Its ledger and logs are in ${folder}`);
  else if (options.keep) report(`Passed. Its ledger and logs are in ${folder}`);
  else rmSync(folder, { recursive: true });
  return { figures: { seconds: seconds(), ...figures }, violations };
}

async function performAll(names: RunName[]): Promise<number> {
  const results: Record<string, Verdict['figures']> = {};
  let exitCode = 0;
  for (const name of new Set(names)) {
    const { figures, violations } = await perform(name);
    results[name] = figures;
    if (violations.length > 0) exitCode = 1;
  }
  if (options.json) console.log(JSON.stringify(results));
  else printTable(results);
  return exitCode;
}

const isLong = options.long || options.totals;
if (isLong && program.args.length > 0) program.error('error: the long run chooses its own runs. Use --pieces.');
if (!options.totals) console.error(`Seed ${options.seed}`);
if (options.long && !options.totals) await runLong(options);
process.exitCode = isLong ? reportTotals(options) : await performAll(program.processedArgs[0]);
