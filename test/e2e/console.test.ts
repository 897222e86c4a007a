import { readFileSync } from 'node:fs';
import { create, toBinary } from '@bufbuild/protobuf';
import { describe, expect, test } from 'vitest';
import { openSqliteStore } from '../../mediator/store/sqlite-store.js';
import { DeviceRecordSchema } from '../../shared/protocol/gen/records_pb.js';
import { BROWSER_OBSTACLE } from '../support/browser.js';
import { useConsoles } from '../support/console.js';
import { connectDevice } from '../support/devices.js';
import { startInspected } from '../support/inspected.js';
import { testRealm } from '../support/realm.js';
import { scratchFolder } from '../support/scratch.js';

const MARKUP = '<img src=x onerror=alert(1)><b>bold</b>';

describe.skipIf(BROWSER_OBSTACLE)('the console', () => {
  const open = useConsoles();

  test('shows a handover as it happens, and says when it has lost the mediator', async () => {
    const north = await startInspected('north');
    const south = await startInspected('south', { join: north.federation });
    const robot = await connectDevice('robot-7@north', north.address);
    const { page, shows } = await open(north.url);
    await shows('No handover is on record.');
    await robot.moveIn(south.address);
    await shows('north → south');
    expect(await page.locator('.map .move').count()).toBe(1);

    await north.close();
    await shows('Still trying. What you see is from');
    await shows('north → south');
    await startInspected('north', { admin: north.admin });
    await expect.poll(() => page.getByRole('alert').count()).toBe(0);
  });

  test('does not draw a relayed domain as if it were linked', async () => {
    const north = await startInspected('north', { mesh: false });
    const gate = await startInspected('gate', { mesh: false, join: north.federation });
    await startInspected('south', { mesh: false, join: gate.federation });
    const { page } = await open(north.url);
    await expect.poll(() => page.textContent('.map')).toContain('relayed');
    expect([await page.locator('.map line.up').count(), await page.locator('.map line.relayed').count()]).toEqual([
      1, 1,
    ]);
  });

  test("shows markup as text, and fits a phone's dark screen", async () => {
    const north = await startInspected('north');
    const robot = await connectDevice(`${'long'.repeat(30)}@north`, north.address);
    await robot.subscribe(`label == "${MARKUP}"`, () => {});
    await robot.space.write({ to: 'ghost@north', params: { label: MARKUP } });
    const { page, shows } = await open(north.url, { viewport: { width: 360, height: 700 }, colorScheme: 'dark' });
    for (const [place, text] of [
      ['subscriptions', `label == "${MARKUP}"`],
      ['mailboxes', `{ label: '${MARKUP}' }`],
      ['calls?to=ghost@north', `{ label: '${MARKUP}' }`],
      // A call cannot have such an id, but a link can.
      [`calls?id=${encodeURIComponent(MARKUP)}`, `"${MARKUP}" is not a call id`],
      ['devices', robot.id],
      ['overview', 'Devices online'],
    ]) {
      await page.goto(`${north.url}#${place}`);
      await expect.poll(() => page.getAttribute('[aria-current]', 'href')).toBe(`#${place.split('?')[0]}`);
      await shows(text);
      expect(await page.locator('main img, main b').count()).toBe(0);
      expect(await page.evaluate('document.documentElement.scrollWidth'), place).toBe(360);
    }
    expect(await page.evaluate('getComputedStyle(document.body).backgroundColor')).toBe('rgb(17, 21, 19)');
    await robot.close({ timeout: 0 });
  });

  test('in a realm, says where the mediator has put its token, and opens with it', async () => {
    const north = await startInspected('north', { credentials: await (await testRealm()).mediator('north') });
    const { page, shows } = await open(north.url);
    await shows(`It is in ${north.adminTokenFile}`);
    await page.keyboard.insertText(readFileSync(north.adminTokenFile, 'utf8').trim());
    await page.keyboard.press('Enter');
    await shows('Find a call');
  });

  test('asks for the token, keeps it out of addresses, and finds a call by keyboard', async () => {
    const adminToken = 'correct-horse-battery';
    const north = await startInspected('north', { adminToken });
    const robot = await connectDevice('robot@north', north.address);
    await robot.space.write({ to: 'ghost@north', params: { n: 1 } });
    const { page, requests, shows } = await open(`${north.url}#calls`);
    const enter = async (text: string) => {
      await page.keyboard.insertText(text);
      await page.keyboard.press('Enter');
    };
    await shows('asks for its token');
    await enter('wrong');
    await shows('does not accept that token');
    await enter(` ${adminToken} `);
    await shows('Where is my call?');
    await page.getByRole('link', { name: 'Find a call' }).focus();
    await page.keyboard.press('Tab');
    await enter(robot.id);
    await shows('It waits in north. ghost@north is not known to have connected. No delivery is on record');
    expect([...requests, page.url()].join()).not.toContain(adminToken);

    await page.getByRole('button', { name: 'Lock' }).press('Enter');
    await shows('asks for its token');
    await robot.close({ timeout: 0 });
  });

  test('pages and searches 10,000 devices', async () => {
    const data = scratchFolder();
    const store = await openSqliteStore(data);
    const records = Array.from({ length: 10_000 }, (_, n) => {
      const presence = { device: `robot-${n + 1}@south`, process: 'p', host: 'south', online: true };
      const value = toBinary(DeviceRecordSchema, create(DeviceRecordSchema, { presence }));
      return { table: 'devices', key: presence.device, value };
    });
    await store.commit({ deletes: [], puts: [], records });
    await store.close();
    const { page, shows } = await open(`${(await startInspected('north', { data })).url}#devices`);
    const names = () => page.locator('tbody td:first-child').allInnerTexts();
    await shows('1–50 of 10,000');
    await page.getByRole('button', { name: 'Next' }).first().press('Enter');
    await expect.poll(names).toEqual(Array.from({ length: 50 }, (_, n) => `robot-${n + 51}@south`));
    await page.getByRole('searchbox').pressSequentially('T-9999');
    await expect.poll(names).toEqual(['robot-9999@south']);
  });
});
