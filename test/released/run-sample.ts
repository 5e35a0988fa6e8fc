// Runs the scenario of one sample in this process, which ends with code 0 if all went well. Samples listen for signals,
// register metrics and leave buses open, so no two can share a process.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { connect } from 'ackline';
import { transform } from 'esbuild';
import { tempFolder } from '../../src/local/after-exit.js';
import { startRedis, stopAll } from '../support/index.js';
import { SCENARIOS, type Surroundings } from './scenarios.js';
import { released } from './support.js';

const ADDRESS = /(\w+:\/\/)?(\d+(\.\d+){3}|localhost|[\w.]+\.(com|net|org))(:\d+)?|\.listen\(\d+\)/g;

const name = process.argv[2];
const folder = tempFolder('test-sample').path;

/** Compiles the sample, with its constants exported and each of its addresses replaced. */
async function compile(addresses: Record<string, string>) {
  const source = readFileSync(released(`samples/${name}`), 'utf8').replace(/^const /gm, 'export const ');
  const { code } = await transform(source, { loader: 'ts', target: 'node20.19' });
  return code
    .replace(ADDRESS, (address) => {
      if (!addresses[address]) throw new Error(`${name} names ${address}, and its scenario has nothing in its place.`);
      return addresses[address];
    })
    .replace(/(?<= from ")[^"]+/g, (specifier) => import.meta.resolve(specifier));
}

const redis = await startRedis();
process.env.REDIS_URL = redis.url;
process.chdir(folder);

const printed: unknown[][] = [];
console.log = console.error = (...values) => void printed.push(values);

const bus = await connect();
const run: Surroundings['run'] = async ({ declared, addresses, env } = {}) => {
  Object.assign(globalThis, { bus }, declared);
  Object.assign(process.env, env);
  const file = join(folder, `${name}.mjs`);
  writeFileSync(file, await compile({ 'redis://127.0.0.1:6379': redis.url, ...addresses }));
  return import(pathToFileURL(file).href);
};

await SCENARIOS[name]({ run, bus, redis, printed });
await stopAll();
process.exit(0);
