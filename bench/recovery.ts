// Usage: npm run bench:recovery -- [takeover] [poison] [outage] [delays] [outbox-loss] [relay-takeover] [frozen] [dead-node]
// Measures how long recovery takes on default options. Exits with 1 if a promise of the manual is missed, or a case fails.
import { parseArgs } from 'node:util';
import { stopAll } from '../test/support/index.js';
import { deadNode, frozen } from './recovery/connections.js';
import { poison, takeover } from './recovery/crashes.js';
import { delays } from './recovery/delays.js';
import { outage } from './recovery/outage.js';
import { outboxLoss, relayTakeover } from './recovery/outbox.js';
import { isOver, type Row, table } from './recovery/table.js';

const CASES: Record<string, () => Promise<Row[]>> = {
  takeover,
  poison,
  outage,
  delays,
  'outbox-loss': outboxLoss,
  'relay-takeover': relayTakeover,
  frozen,
  'dead-node': deadNode,
};

const known = Object.keys(CASES);
const { positionals } = parseArgs({ allowPositionals: true });
const unknown = positionals.find((name) => !known.includes(name));
if (unknown !== undefined) throw new Error(`There is no case "${unknown}". Choose from: ${known.join(', ')}`);

const rows: Row[] = [];
const failed: string[] = [];
for (const [name, run] of Object.entries(CASES)) {
  if (positionals.length > 0 && !positionals.includes(name)) continue;
  const start = performance.now();
  try {
    rows.push(...(await run()).map((row) => ({ ...row, label: `${name}: ${row.label}` })));
    console.error(`${name} took ${Math.round((performance.now() - start) / 1000)} s`);
  } catch (error) {
    failed.push(name);
    console.error(`${name} failed:`, error);
  } finally {
    await stopAll();
  }
}

console.log(table(rows));
if (failed.length > 0) console.log(`Failed, and so not measured: ${failed.join(', ')}`);
if (failed.length > 0 || rows.some((row) => row.isPromised && isOver(row))) process.exitCode = 1;
