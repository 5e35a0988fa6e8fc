// Usage: npm run bench -- [--rounds 3] [--only Ackline] [--chart file.svg] [case …]
import { writeFileSync } from 'node:fs';
import { cpus } from 'node:os';
import { parseArgs } from 'node:util';
import { CASES } from './cases.js';
import { chart } from './chart.js';
import { type Case, type Results, table } from './report.js';
import { natsServer } from './server.js';
import { undisturbed } from './steal.js';

const CHARTED = ['drain-durable', 'publish-durable', 'drain', 'publish', 'keyed'];

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { rounds: { type: 'string', default: '3' }, only: { type: 'string' }, chart: { type: 'string' } },
});
const unknown = positionals.find((name) => !CASES.some((known) => known.name === name));
if (unknown) throw new Error(`There is no case "${unknown}". Choose from: ${CASES.map(({ name }) => name).join(', ')}`);

async function measure({ variants, rounds = Infinity, isCounted }: Case): Promise<Results> {
  const chosen = Object.entries(variants).filter(
    ([name]) => !values.only || !(values.only in variants) || name === values.only,
  );
  const results: Results = Object.fromEntries(chosen.map(([name]) => [name, []]));
  for (let round = 0; round < Math.min(rounds, Number(values.rounds)); round++) {
    // The order is reversed in every second round, so that a drift in the machine's speed favours no variant.
    for (const [name, run] of round % 2 ? chosen.toReversed() : chosen) {
      results[name]?.push(await (isCounted ? run() : undisturbed(run)));
    }
  }
  return results;
}

console.log(
  `Node ${process.version}, ${cpus().length} × ${cpus()[0]?.model} (${process.arch}), ${values.rounds} rounds`,
);
if (!natsServer)
  console.log('JetStream is skipped: nats-server is not on PATH. `node scripts/setup.mjs nats` gets it.');
console.log();

const charted: { title: string; results: Results }[] = [];
for (const benchmark of CASES.filter(({ name }) => positionals.length === 0 || positionals.includes(name))) {
  const results = await measure(benchmark);
  console.log(table(benchmark, results));
  if (CHARTED.includes(benchmark.name)) charted.push({ title: benchmark.title, results });
}
if (values.chart) writeFileSync(values.chart, chart(charted));
