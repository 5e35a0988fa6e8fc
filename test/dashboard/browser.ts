import { type Browser, type BrowserContext, chromium, type Page } from 'playwright-core';
import { afterAll, beforeAll, expect, onTestFinished } from 'vitest';
import { findCommand } from '../../scripts/setup/programs.mjs';

const launchChromium = () =>
  chromium.launch({
    executablePath: findCommand('chromium'),
    args: [
      '--disable-gpu',
      '--disable-quic',
      '--no-first-run',
      '--disable-background-networking',
      '--disable-component-update',
      '--disable-sync',
    ],
  });

export const BILLING_PAGE = '#/group?topic=orders&group=billing';
export const ORDERS_PAGE = '#/topic?topic=orders';

/** The test fails if the page throws, breaks its Content-Security-Policy or asks another server for anything. */
async function open(page: Page, url, context) {
  page.setDefaultTimeout(90_000);
  const faults = [];
  page.on('pageerror', (error) => faults.push(error.message));
  page.on('console', (line) => /Content.Security.Policy|Trusted/.test(line.text()) && faults.push(line.text()));
  page.on('request', (sent) => new URL(sent.url()).origin !== new URL(url).origin && faults.push(sent.url()));
  context.onTestFinished(async () => {
    await page.close();
    expect(faults).toEqual([]);
  });
  await page.goto(url);
  const see = (words) => page.getByText(words).first().waitFor();
  const press = (name) => page.getByRole('button', { name, exact: true }).click();
  const pressIn = (row, name) => page.getByRole('row', { name: row }).getByRole('button', { name }).click();
  const follow = (name) => page.getByRole('link', { name }).first().click();
  const enter = async (label, value) => {
    await page.getByLabel(label, { exact: label === 'Key' }).fill(value);
    await page.keyboard.press('Enter');
  };
  return { page, see, press, pressIn, follow, enter };
}

/**
 * One browser for a file's tests. Returns the function that opens a page in it. A window costs more CPU time than most
 * tests do, so pages are tabs of one window unless they need options other than a viewport. Each test's server has a
 * port of its own, and so its own storage and cookie.
 */
export function useBrowser() {
  let browser: Browser;
  let window: BrowserContext;
  beforeAll(async () => {
    browser = await launchChromium();
    window = await browser.newContext();
    // The window would close with its last tab.
    await window.newPage();
  });
  afterAll(() => browser.close());
  return async (url, { viewport = undefined, ...options } = {}, context = { onTestFinished }) => {
    const page = await (Object.keys(options).length > 0 ? browser.newPage(options) : window.newPage());
    if (viewport) await page.setViewportSize(viewport);
    return open(page, url, context);
  };
}
