import { existsSync } from 'node:fs';
import { chromium } from 'playwright-core';

const CHROMIUM = [
  process.env.CHROMIUM,
  '/usr/bin/chromium',
  '/usr/bin/chromium-browser',
  '/usr/bin/google-chrome',
].find((path) => path !== undefined && existsSync(path));

/** Why this machine cannot run tests in a browser, if it cannot. */
export const BROWSER_OBSTACLE = CHROMIUM ? undefined : 'Chromium is not installed. Set CHROMIUM to its path.';

/** No name resolves in it, so a page that wants anything from elsewhere fails to get it. The caller closes it. */
export function launchBrowser() {
  return chromium.launch({
    executablePath: CHROMIUM,
    args: ['--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1'],
  });
}
