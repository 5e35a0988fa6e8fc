import { expect, test } from 'vitest';
import { range } from '../failure/support.js';
import { startChild, startRedis, until } from '../support/index.js';

test('the jobs example refunds a failed checkout, and finishes an export whose worker is killed', async () => {
  await using redis = await startRedis();
  const run = (name: string) =>
    startChild(new URL(`../../examples/jobs/${name}.ts`, import.meta.url), {
      env: { REDIS_URL: redis.url, PORT: '0' },
      execArgv: ['--import', 'tsx'],
    });
  const [api, first] = [run('api'), run('worker')];
  const [origin] = await until(() => /http:\S+/.exec(api.stdout), 'the API to listen');
  const post = (path: string, body: object) => fetch(origin + path, { method: 'POST', body: JSON.stringify(body) });

  const location = (await post('/exports', { pages: 30 })).headers.get('location');
  const poll = () => fetch(origin + location).then((response) => response.json());
  await until(async () => (await poll()).checkpoint?.page >= 2, 'two pages');
  await first.kill();
  const second = run('worker');
  await until(async () => (await poll()).state === 'handled', 'the export');
  expect((await poll()).result.file).toMatch(/\.csv$/);
  const pages = Array.from((first.stdout + second.stdout).matchAll(/Wrote page (\d+)/g), ([, page]) => Number(page));
  expect([...new Set(pages)]).toEqual(range(30));
  expect(pages.length).toBeLessThanOrEqual(31);

  const sold = await post('/checkouts', { item: 'book', cents: 500 });
  expect(await sold.json()).toEqual({ charge: expect.any(String), parcel: expect.any(String) });
  expect((await post('/checkouts', { item: 'unicorn', cents: 900 })).status).toBe(409);
  await until(() => second.stdout.includes('Refunded'), 'the refund');
  expect(second.stdout.match(/Charged \d+|Refunded/g)).toEqual(['Charged 500', 'Charged 900', 'Refunded']);
  expect((await post('/checkouts', { item: 'book' })).status).toBe(400);
  expect((await fetch(`${origin}/exports/strange`)).status).toBe(404);
  expect(await Promise.all([api.kill('SIGTERM'), second.kill('SIGTERM')])).toMatchObject([{ code: 0 }, { code: 0 }]);
});
