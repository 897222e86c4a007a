import { afterAll, beforeAll, expect, onTestFinished } from 'vitest';
import { launchBrowser } from './browser.js';

/**
 * Gives a suite one browser, and a way to open a console in it. Every test that does also checks that the page asks
 * nothing of another port, and breaks none of its own policy.
 */
export function useConsoles() {
  let browser;
  beforeAll(async () => void (browser = await launchBrowser()));
  afterAll(() => browser?.close());

  return async function open(url: string, options = {}) {
    const page = await browser.newPage(options);
    const [requests, faults] = [[] as string[], [] as string[]];
    page.on('request', (request) => requests.push(request.url()));
    page.on('pageerror', (error) => faults.push(error.message));
    page.on('console', (message) => /Content Security|Trusted/.test(message.text()) && faults.push(message.text()));
    onTestFinished(async () => {
      await page.close();
      expect(faults).toEqual([]);
      expect(new Set(requests.map((request) => new URL(request).origin))).toEqual(new Set([new URL(url).origin]));
    });
    await page.goto(url);
    const shows = (text: string) => expect.poll(() => page.innerText('body')).toContain(text);
    const visit = (view: string) => page.getByRole('navigation').getByRole('link', { name: view }).click();
    const unlock = async (token: string) => {
      await page.getByLabel('Admin token').fill(token);
      await page.keyboard.press('Enter');
    };
    return { page, requests, shows, visit, unlock };
  };
}
