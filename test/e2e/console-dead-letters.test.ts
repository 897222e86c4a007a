import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { once } from 'node:events';
import { connect } from 'esperanto-broker';
import { describe, expect, onTestFinished, test } from 'vitest';
import { BROWSER_OBSTACLE } from '../support/browser.js';
import { useConsoles } from '../support/console.js';
import { connectDevice } from '../support/devices.js';
import { startInspected } from '../support/inspected.js';
import { planSite } from '../support/nginx.js';
import { testRealm } from '../support/realm.js';
import { MyService } from './gen/my-service.js';

const PHONE = { viewport: { width: 360, height: 700 } };

/** Makes calls that expire, and waits for their letters. */
async function lose(mediator, to: string, names: string[], device?) {
  const robot = device ?? (await connectDevice('robot@north', mediator.address));
  const { total } = await mediator.deadLetters.list();
  await Promise.all(names.map((name) => robot.stub(MyService, to).fooA({ name }, { lease: 3_000 })));
  await robot.close({ timeout: 0 });
  await expect
    .poll(async () => (await mediator.deadLetters.list()).total, { timeout: 30_000 })
    .toBe(total + names.length);
}

async function openDesk(hub) {
  const names = [];
  await hub.serve(MyService, 'desk', { fooA: ({ name }) => void names.push(name), fooB: () => {} });
  return names;
}

describe.skipIf(BROWSER_OBSTACLE)("the console's dead letters", () => {
  const open = useConsoles();

  test('a mistyped call is shown as text, corrected and sent again, from a phone', async () => {
    const north = await startInspected('north');
    await lose(north, 'hub@nroth/desk', [`<img src=x onerror=alert(1)>${'w'.repeat(150)}`]);
    const names = await openDesk(await connectDevice('hub@north', north.address));
    const { page, shows } = await open(north.url, PHONE);
    await page.getByRole('link', { name: 'MyService.fooA from robot@north' }).click();
    await shows('<img src=x onerror=alert(1)>');
    await shows('did you mean north?');
    const overflow = () => page.evaluate(() => document.documentElement.scrollWidth - innerWidth);
    expect(await overflow()).toBeLessThanOrEqual(0);

    await page.getByRole('button', { name: /^Retry \S+\.1$/ }).click();
    const dialog = page.getByRole('dialog');
    const { x, width } = await dialog.boundingBox();
    expect([x >= 0, x + width <= PHONE.viewport.width]).toEqual([true, true]);
    await dialog.getByLabel('Address').fill('hub@north');
    await page.keyboard.press('Enter');
    await shows('hub@north names no peer');
    await dialog.getByLabel('Address').fill('hub@north/desk');
    await dialog.getByRole('button', { name: 'Retry' }).click();
    await shows('Sent 1 call again.');
    await expect.poll(() => names.length).toBe(1);
    await dialog.getByRole('button', { name: 'Close' }).click();
    await page.getByRole('link', { name: /^Sent / }).click();
    await shows('hub@north has finished with it.');
  });

  test('a long list is paged, and "Retry all" takes what its filter showed and nothing later', async () => {
    const north = await startInspected('north');
    await lose(north, 'till@north/desk', ['other']);
    await lose(
      north,
      'hub@north/desk',
      Array.from({ length: 60 }, (_, n) => `name-${n}`),
    );
    const { page, shows } = await open(`${north.url}#dead`);
    await shows('50 of 61');
    await page.getByRole('button', { name: 'Older' }).last().click();
    await shows('11 of 61');
    await shows("{ name: 'other' }");
    await page.getByRole('searchbox').fill('HUB@');
    await page.getByRole('button', { name: 'Retry all 60…' }).click();
    await lose(north, 'hub@north/desk', ['late']);
    const names = await openDesk(await connectDevice('hub@north', north.address));
    await page.getByRole('dialog').getByRole('button', { name: 'Retry' }).click();
    await shows('Sent 60 calls again.');
    await expect.poll(() => names.length).toBe(60);
    await page.keyboard.press('Escape');
    await shows('1 of 1');
    await shows("{ name: 'late' }");
  });

  test("another domain's letters are listed without their values, and a domain that is silent is named", async () => {
    const north = await startInspected('north');
    const south = await startInspected('south', { join: north.federation });
    await lose(south, 'hub@south/desk', ['secret']);
    const { page, shows } = await open(`${north.url}#dead`);
    const there = page.getByRole('link', { name: 'Only the console of south can show its values.' });
    expect(await there.getAttribute('href')).toContain(`${south.url}#dead?id=`);
    expect(await page.innerText('main')).not.toContain('secret');
    await south.close();
    await shows('Could not ask south.');
  });

  test('a retry works in a realm, behind a proxy under a path', async (context) => {
    const [site, realm] = [await planSite(context), await testRealm()];
    const north = await startInspected('north', { credentials: await realm.mediator('north') });
    await site.start(`location /ops/north/ { proxy_pass ${north.url}; }`);
    const member = async (id: string) => connect({ credentials: await realm.device(id), mediators: [north.address] });
    await lose(north, 'hub@north/desk', ['ant'], await member('robot@north'));
    const hub = await member('hub@north');
    onTestFinished(() => hub.close());
    const names = await openDesk(hub);
    const { page, shows, unlock } = await open(`${site.origin}/ops/north/#dead`, { ignoreHTTPSErrors: true });
    await unlock(readFileSync(north.adminTokenFile, 'utf8').trim());
    await page.getByRole('button', { name: /^Retry \S+\.1$/ }).click();
    await page.getByRole('dialog').getByRole('button', { name: 'Retry' }).click();
    await shows('Sent 1 call again.');
    await expect.poll(() => names).toEqual(['ant']);
  });

  test("another site's page can neither retry nor purge", async () => {
    const north = await startInspected('north');
    await lose(north, 'hub@north/desk', ['ant']);
    const other = createServer((_request, response) => response.end('Another site')).listen(0, '127.0.0.1');
    onTestFinished(() => void other.close());
    await once(other, 'listening');
    const { page: console } = await open(north.url);
    const page = await console.context().browser().newPage();
    onTestFinished(() => page.close());
    await page.goto(`http://127.0.0.1:${other.address().port}/`);
    await page.evaluate(async (base) => {
      for (const order of ['retry', 'purge']) {
        const url = `${base}api/dead-letters/${order}?all=true`;
        await fetch(url, { method: 'POST', mode: 'no-cors' }).catch(() => {});
        await fetch(url, { method: 'POST', headers: { 'esperanto-console': '1' } }).catch(() => {});
      }
    }, north.url);
    expect((await north.deadLetters.list()).items).toMatchObject([{ state: 'dead' }]);
  });
});
