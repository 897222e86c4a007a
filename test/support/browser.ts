import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { chromium } from 'playwright-core';
import puppeteer from 'puppeteer-core';

const find = (setting: string | undefined, ...names: string[]) =>
  [setting, ...names.flatMap((name) => (process.env.PATH ?? '').split(delimiter).map((at) => join(at, name)))].find(
    (path) => path !== undefined && existsSync(path),
  );
const CHROMIUM = find(process.env.CHROMIUM, 'chromium', 'chromium-browser', 'google-chrome');
const FIREFOX = find(process.env.FIREFOX, 'firefox-esr', 'firefox');

/** Why this machine cannot run tests in a browser, if it cannot. */
export const BROWSER_OBSTACLE = CHROMIUM ? undefined : 'Chromium is not installed. Set CHROMIUM to its path.';

/** No name resolves in it, so a page that wants anything from elsewhere fails to get it. The caller closes it. */
export function launchBrowser() {
  return chromium.launch({
    executablePath: CHROMIUM,
    args: ['--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1'],
  });
}

/**
 * Both browsers behind one API, which Playwright has only for its own build of Firefox. They look up no name, and take
 * `fleet.test` for loopback. Hidden tabs are throttled, as they are for users.
 */
export const BROWSERS = [
  {
    name: 'Chromium',
    obstacle: BROWSER_OBSTACLE,
    launch: (userDataDir?: string) =>
      puppeteer.launch({
        executablePath: CHROMIUM,
        userDataDir,
        acceptInsecureCerts: true,
        ignoreDefaultArgs: ['--disable-background-timer-throttling', '--disable-renderer-backgrounding'],
        args: [
          '--host-resolver-rules=MAP fleet.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1',
          ...'--no-proxy-server --disable-gpu --disable-quic --disable-component-update'.split(' '),
          ...(process.getuid?.() === 0 ? ['--no-sandbox'] : []),
        ],
      }),
  },
  {
    name: 'Firefox',
    obstacle: FIREFOX ? undefined : 'Firefox is not installed. Set FIREFOX to its path.',
    launch: (userDataDir?: string) =>
      puppeteer.launch({
        browser: 'firefox',
        executablePath: FIREFOX,
        userDataDir,
        acceptInsecureCerts: true,
        extraPrefsFirefox: {
          'network.dns.disabled': true,
          'network.dns.localDomains': 'fleet.test',
          'network.trr.mode': 5,
          'network.proxy.type': 0,
          'network.captive-portal-service.enabled': false,
          'network.connectivity-service.enabled': false,
          'dom.push.connection.enabled': false,
        },
      }),
  },
];
