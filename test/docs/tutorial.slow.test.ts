import { expect, test } from 'vitest';
import { useBrowser } from '../dashboard/browser.js';
import { samplesOf, textOf, userFolder } from './support.js';

const PAGE = 'docs/tutorial.md';
const open = useBrowser();

test('the tutorial works from its first command to its last', async () => {
  const { save, start } = userFolder();
  const [publish, billing, fixedRates] = samplesOf(PAGE, 'js');
  const [dev, dead] = samplesOf(PAGE, 'sh').map((line) => line.trim());
  const [publishing, handling] = samplesOf(PAGE, 'console').map((block) => /^\$ (.*?)\n(.*)/s.exec(block).slice(1));

  const started = await start(`${dev} --port 0 --dashboard-port 0`).printed(/(redis:\S+).*?(http:\S+)/s);
  const env = { REDIS_URL: started[1] };
  save('publish.mjs', publish);
  expect(await start(publishing[0], env).ended).toEqual({ code: 0, output: publishing[1] });

  save('billing.mjs', billing);
  const buggy = start(handling[0], env);
  await buggy.printed(handling[1]);
  await buggy.printed('dead letter');
  expect((await start(dead, env).ended).output).toContain('No exchange rate for CHF');

  const { page, see, follow } = await open(started[2]);
  const labels = ['orders / billing', 'order-2', 'Redrive', 'Actions'];
  for (const label of labels) expect(textOf(PAGE)).toContain(`**${label}**`);
  await follow('orders / billing');
  await see('No exchange rate for CHF');
  await follow('order-2');
  await see('billing.mjs');

  expect(await buggy.stop('SIGINT')).toMatchObject({ code: 0 });
  save('billing.mjs', billing.replace(/const rates.*\n/, fixedRates));
  const fixed = start(handling[0], env);
  await page.getByRole('button', { name: /^Redrive/ }).click();
  await page
    .getByRole('dialog')
    .getByRole('button', { name: /^Redrive/ })
    .click();
  await fixed.printed(samplesOf(PAGE, 'text')[0]);

  await follow('Actions');
  await page.getByRole('row', { name: /redrive/i }).waitFor();
});
