import pg from 'pg';
import { beforeAll, expect, test } from 'vitest';
import { DeadLetter, RetryLater, topic } from '../../src/index.js';
import { migrate } from '../../src/postgres/index.js';
import { openBus, untilStats } from '../support/bus.js';
import { startPostgres, startRedis, type TestPostgres } from '../support/index.js';
import { freePort } from '../support/ports.js';
import { markdownIn, samplesOf, textOf, userFolder } from './support.js';

/** The tutorial and the recipes have tests that follow them step by step. */
const pages = [...markdownIn('.'), ...markdownIn('docs')].filter((page) => !/tutorial|recipes/.test(page));

const linesOf = (page: string) =>
  samplesOf(page, 'sh').flatMap((block) =>
    block
      .replaceAll('\\\n', '')
      .split('\n')
      .map((line) => line.replace(/(^|\s+)# .*/, ''))
      .filter(Boolean),
  );
/** These install, test or benchmark the project itself, which a test cannot do again from inside. */
const isAboutTheProject = (line: string) => /^(\w+=\S+ )?npm /.test(line);
const commandsOf = (page: string) => linesOf(page).filter((line) => !isAboutTheProject(line));

const SERVICES = {
  dev: '--port 0 --dashboard-port 0',
  serve: '--port 0',
  gateway: '--port 0',
  forward: '',
};

let postgres: TestPostgres;
beforeAll(async () => {
  postgres = await startPostgres();
  const pool = new pg.Pool({ connectionString: postgres.url });
  await migrate(pool).finally(() => pool.end());
});

/** The topics, messages and schedules that the manual's commands speak of. */
async function stageTheShop(url: string) {
  const bus = await openBus({ url });
  const failures = {
    'order-1490': new DeadLetter('Gateway answered 502'),
    'order-1491': new DeadLetter('Gateway answered 502'),
    'order-1492': new DeadLetter('Card expired'),
    'order-38': new DeadLetter('No amount'),
    'order-39': new DeadLetter('No amount'),
    'order-40': new RetryLater('1h'),
    'order-41': new RetryLater('1h'),
  };
  const billing = await bus.subscribe('orders', 'billing', ({ id }) => Promise.reject(failures[id]));
  for (const id of Object.keys(failures)) await bus.publish('orders', { cents: 0 }, { id, key: id });
  await untilStats(bus, 'orders', 'billing', ({ dead, retrying }) => dead === 5 && retrying === 2);
  await billing.close();
  await bus.subscribe('orders', 'search', () => {});
  await bus.publish('orders', {}, { key: 'customer-17' });
  await bus.publish('orders', {}, { tenant: 'acme' });
  await bus.publish(topic('hooks', { groups: ['sender'] }), {}, { tenant: 'acme' });
  await bus.publish('reminders', {}, { timer: 'cart-17', delay: '1h' });
  await bus.publish('reminders', {}, { tenant: 'acme', delay: '1h' });
  await bus.schedule(topic('reports', { groups: ['mailer'] }), 'nightly', { cron: '0 3 * * *', data: {}, keep: true });
}

test.for(pages.filter((page) => commandsOf(page).length > 0))('every command in %s runs', async (page) => {
  await using redis = await startRedis();
  if (page !== 'README.md') await stageTheShop(redis.url);
  const { save, start } = userFolder();
  save('orders.mjs', samplesOf('README.md', 'js')[0]);
  save('orders.jsonl', '{"customer": "c1", "order": {"id": "o1"}}\n');
  // Every address in the manual becomes one that this test owns.
  const nobody = `http://127.0.0.1:${await freePort()}`;
  const local = (line: string) =>
    line
      .replace(/https?:\/\/\S+/, nobody)
      .replace('0.0.0.0', '127.0.0.1')
      .replace('6379', redis.port)
      .replace(/^redis-cli(?! -[hpu])/, `redis-cli -p ${redis.port}`)
      .replace(/postgres:\/\/\S+/, postgres.url);

  let exports = '';
  for (const line of commandsOf(page).map(local)) {
    const run = (more = '') => start(`${exports}${line} ${more}`, { REDIS_URL: redis.url });
    const service = /ackline (\w+)/.exec(line)?.[1];
    if (line.startsWith('export ')) {
      exports += `${line}; `;
    } else if (service in SERVICES) {
      const running = run(SERVICES[service]);
      await running.printed('http://');
      expect(await running.stop(), line).toMatchObject({ code: 0 });
    } else {
      let { code, output } = await run().ended;
      // With no terminal to ask on, a command that needs confirming says so.
      if (code !== 0 && output.includes('--yes')) ({ code, output } = await run('--yes').ended);
      expect(service === 'check' ? [0, 1, 2] : [0], `${line}\n${output}`).toContain(code);
      expect(output, line).not.toMatch(/^(ERR|No |Nothing )(?!alert)/);
    }
  }
});

test('every npm script that the manual names exists', () => {
  const { scripts } = JSON.parse(textOf('package.json'));
  const named = pages.flatMap((page) => Array.from(textOf(page).matchAll(/npm run ([\w:]+)/g), ([, name]) => name));

  expect(named.length).toBeGreaterThan(10);
  expect(named.filter((name) => !(name in scripts))).toEqual([]);
});
