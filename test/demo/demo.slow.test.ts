import { expect, test } from 'vitest';
import { startChild, until } from '../support/index.js';

const ackline = (...args: string[]) => startChild(new URL('../../dist/esm/cli.js', import.meta.url), { args });

test('demo --serve goes on with the dashboard until it is stopped', async () => {
  const demo = ackline('demo', '--serve', '--port', '0');
  const [url] = await until(
    () => /http:\/\/\S+/.exec(demo.stdout),
    () => `its address in ${demo.stdout}`,
  );

  expect((await fetch(url)).status).toBe(200);
  expect(await demo.kill('SIGINT')).toMatchObject({ code: 0 });
});
