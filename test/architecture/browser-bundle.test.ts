import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { connect, defineInterface, wire } from '../../device/index.js';
import { SYSTEM } from '../../device/node/connect.js';
import { startMediator } from '../../mediator/index.js';
import { ROOT } from '../support/paths.js';
import { startNode } from '../support/processes.js';
import { scratchFolder } from '../support/scratch.js';

async function bundleForBrowser(source: string) {
  const folder = scratchFolder();
  const [entry, out] = [join(folder, 'entry.js'), join(folder, 'bundle.mjs')];
  writeFileSync(entry, source);
  return { ...(await startNode('tools/scripts/browser-bundle.js', entry, out).exited), out };
}

test('the device, as bundled for a browser and given its ports, calls a device on Node', async () => {
  const { code, stderr, out } = await bundleForBrowser(`
    export { openDevice } from '${ROOT}dist/device/api/open.js';
    export { defineInterface } from '${ROOT}dist/shared/protocol/interface.js';
    export { wire } from '${ROOT}dist/shared/protocol/values/wire.js';`);
  expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
  const browser = await import(out);
  const echoOf = (define, { string }) =>
    define('test.Echo', { shout: { kind: 'reqres', in: { text: string }, returns: string } });

  const mediator = await startMediator({ domain: 'north', listen: '127.0.0.1:0', data: scratchFolder() });
  onTestFinished(() => mediator.close());
  const hub = await connect({ id: 'hub@north', mediators: [mediator.address] });
  onTestFinished(() => hub.close());
  await hub.serve(echoOf(defineInterface, wire), 'echo', { shout: ({ text }) => text.toUpperCase() });

  const page = await browser.openDevice({ id: 'page@north', mediators: [mediator.address] }, SYSTEM);
  onTestFinished(() => page.close());
  const echo = page.stub(echoOf(browser.defineInterface, browser.wire), 'hub@north/echo');
  expect(await echo.shout({ text: 'ĉiuĵaŭde '.repeat(20_000) })).toBe('ĈIUĴAŬDE '.repeat(20_000));
});

test.each([
  ["export { isIP } from 'node:net';", '"node:net" is a module of Node\'s'],
  ["export const load = () => import('events');", '"events" is a module of Node\'s'],
  ['export const size = (text) => Buffer.byteLength(text);', 'entry.js uses Buffer'],
  ['export const warn = () => globalThis.process.emitWarning("");', 'entry.js uses process'],
])('the check refuses %s', async (source, complaint) => {
  expect(await bundleForBrowser(source)).toMatchObject({ code: 1, stderr: expect.stringContaining(complaint) });
});
