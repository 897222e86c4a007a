import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect } from 'esperanto-broker';
import { describe, expect, onTestFinished, test } from 'vitest';
import { BROWSER_OBSTACLE } from '../support/browser.js';
import { useConsoles } from '../support/console.js';
import { connectDevice } from '../support/devices.js';
import { startInspected } from '../support/inspected.js';
import { planSite } from '../support/nginx.js';
import { withPostgres } from '../support/postgres.js';
import { esperanto, startMediatorProcess } from '../support/processes.js';
import { testRealm } from '../support/realm.js';
import { scratchFolder } from '../support/scratch.js';
import { MyService } from './gen/my-service.js';

const ignore = () => {};
const PHONE = { viewport: { width: 360, height: 700 } };
const tokenOf = ({ adminTokenFile }) => readFileSync(adminTokenFile, 'utf8').trim();

/** A caller that leaves without waiting for its stored calls. */
async function caller(id: string, address: string) {
  const device = await connectDevice(id, address);
  onTestFinished(() => device.close({ timeout: 0 }));
  return device;
}

describe.skipIf(BROWSER_OBSTACLE)('an operator at the console', () => {
  const open = useConsoles();

  test('finds each lost call after a restart, with its method and values, by its id', async () => {
    const data = scratchFolder();
    const before = await startInspected('north', { data });
    const desk = (await caller('robot@north', before.address)).stub(MyService, 'hub@north/desk');
    await Promise.all(['ant', 'bee', 'cat'].map((name) => desk.fooA({ name }, { lease: 1_500 })));
    await expect.poll(async () => (await before.ask('status')).counters.expired).toBe(3);
    await before.close();

    const north = await startInspected('north', { data });
    const { page, shows, visit } = await open(north.url);
    await shows('MyService.fooA from robot@north');
    await visit('Dead letters');
    const values = async () => (await page.locator('tbody .value').allInnerTexts()).sort();
    await expect.poll(values).toEqual(["{ name: 'ant' }", "{ name: 'bee' }", "{ name: 'cat' }"]);
    const { id } = (await north.ask('dead-letters')).items.find(({ preview }) => preview.includes('bee'));
    await page.getByRole('searchbox').fill(id.toUpperCase());
    await expect.poll(values).toEqual(["{ name: 'bee' }"]);
    await page.getByRole('link', { name: id }).click();
    await shows('Where is my call?');
    await page.getByRole('link', { name: 'Show its dead letter' }).click();
    await expect.poll(values).toEqual(["{ name: 'bee' }"]);
  });

  test('sees that a stopped mediator is not answering, keeps what it showed, and has news once it goes on', async () => {
    const north = await startMediatorProcess('north');
    const robot = await caller('robot@north', north.address);
    const { page, shows, visit } = await open(`http://${north.admin}/#devices`);
    await shows(robot.id);
    await visit('Overview');
    await shows('No handover is on record.');

    north.child.kill('SIGSTOP');
    onTestFinished(() => void north.child.kill('SIGCONT'));
    const pause = sleep(6_000);
    await shows('no answer yet');
    expect(await page.locator('header .good').count()).toBe(0);
    await visit('Devices');
    await shows('Out of date: this is from');
    await shows(robot.id);
    await pause;
    north.child.kill('SIGCONT');
    await caller('rover@north', north.address);
    await shows('rover@north');
    await page.locator('header .good').waitFor();

    north.child.kill('SIGKILL');
    await shows('no contact');
    await visit('Discarded');
    await shows('Not known. The mediator does not answer.');
    expect(await page.innerText('main')).not.toContain('No loss');
    await visit('Devices');
    await shows('rover@north');
    // The answer to one question must not pass for that of another.
    await page.getByRole('searchbox').fill('robot');
    await shows('Not known.');
    expect(await page.innerText('main')).not.toContain('rover@north');
  });

  test('follows a call into another domain, to its end', async () => {
    const north = await startInspected('north');
    const south = await startInspected('south', { join: north.federation });
    const robot = await caller('robot@north', north.address);
    await robot.stub(MyService, 'hub@south/desk').fooA({ name: 'secret' });
    const { page, shows } = await open(`${north.url}#calls?from=ROBOT`);
    await shows('It waits in south. hub@south is not known to have connected.');
    await shows('It went on to south');
    await shows('Only the console of south can show its values.');
    expect(await page.innerText('main')).not.toContain('secret');
    const there = page.getByRole('link', { name: 'Open in the console of south' });
    expect(await there.getAttribute('href')).toContain(`${south.url}#calls?id=`);

    const hub = await connectDevice('hub@south', south.address);
    await hub.serve(MyService, 'desk', { fooA: ignore, fooB: ignore });
    await shows('hub@south has finished with it.');
    await hub.close();
    await south.close();
    await shows('No answer came from south');
  });

  test('is led from a waiting reply to its call, by either link', async () => {
    const north = await startInspected('north');
    const [hub, robot] = [await caller('hub@north', north.address), await caller('robot@north', north.address)];
    const fooB = async () => (await robot.moveOut(), { returnValue: 1, result: 2 });
    await hub.serve(MyService, 'desk', { fooA: ignore, fooB });
    robot.stub(MyService, 'hub@north/desk').fooB({ op: 1 }).catch(ignore);
    const { page, shows, visit } = await open(`${north.url}#mailboxes`);
    for (const name of ['robot@north', 'reply from hub@north']) {
      await page.getByRole('link', { name, exact: true }).click();
      await shows('Reply of hub@north to robot@north');
      await visit('Mailboxes');
    }
  });

  test('is told of a mistyped domain by the command, the status and the page, and not of spent shells', async () => {
    const north = await startInspected('north');
    const desk = (await caller('robot@north', north.address)).stub(MyService, 'hub@north/desk');
    await Promise.all([desk.fooA({ name: '1' }), desk.fooA({ name: '2' })]);
    const call = ['call', 'idl/my-service.eidl', 'hub@nroth/desk', 'fooA', '{"name":"x"}', '-m', north.address];
    expect(await esperanto(...call)).toMatchObject({ code: 0, stderr: expect.stringContaining('did you mean north?') });
    const { stdout } = await esperanto('status', '--admin', north.admin);
    expect(stdout).toMatch(
      /WAITING HERE\nnroth +unknown \(did you mean north\?\) +- +- +- +1\nnorth +self +- +1 +1 +2\n/,
    );

    const { page, shows, visit } = await open(north.url);
    await shows('1 tuple waits for nroth, which is not a known domain. Did you mean north?');
    await shows('of 1 in 1 domain');
    expect(await page.locator('.tile', { hasText: 'Waiting here' }).locator('strong').innerText()).toBe('3');
    await visit('Mailboxes');
    await expect.poll(() => page.locator('tbody tr').first().innerText()).toMatch(/hub@nroth[^]+Did you mean north/);
    await visit('Devices');
    await shows('1–1 of 1');
  });

  test('on a phone, turns pages from the bottom, and never past the last', async () => {
    const north = await startInspected('north');
    const robot = await caller('robot@north', north.address);
    await Promise.all(Array.from({ length: 25 }, (_, n) => robot.space.write({ to: `van-${n}@north`, params: { n } })));
    const { page, shows } = await open(`${north.url}#mailboxes`, PHONE);
    await shows('1–20 of 25');
    await page.locator('.card ~ .controls').getByRole('button', { name: 'Next' }).click();
    await shows('21–25 of 25');
    expect(await page.evaluate('scrollY')).toBe(0);
    await page.goto(`${north.url}#mailboxes?offset=400`);
    await expect.poll(() => page.url()).toMatch(/offset=20$/);
    await shows('21–25 of 25');
  });

  test('uses two consoles of a realm behind one nginx, each under its path and with its own token', async (context) => {
    const [site, realm] = [await planSite(context), await testRealm()];
    const north = await startInspected('north', { credentials: await realm.mediator('north') });
    const south = await startInspected('south', {
      credentials: await realm.mediator('south'),
      join: north.federation,
      consoleUrl: `${site.origin}/ops/south`,
    });
    await site.start(`
      location /ops/north/ { proxy_pass ${north.url}; }
      location /ops/south/ { proxy_pass ${south.url}; proxy_set_header Host fleet.test; }`);
    const robot = await connect({ credentials: await realm.device('robot@north'), mediators: [north.address] });
    onTestFinished(() => robot.close({ timeout: 0 }));
    await robot.space.write({ to: 'safe@south', params: { pin: 1234 } });

    const { page, shows, unlock } = await open(`${site.origin}/ops/north/#calls?to=safe`, { ignoreHTTPSErrors: true });
    await unlock(tokenOf(north));
    await shows('It waits in south.');
    expect(await page.innerText('main')).not.toContain('1234');

    const sent: string[] = [];
    page.on('request', (request) => request.url().includes('/south/') && sent.push(request.headers().authorization));
    await page.getByRole('link', { name: 'Open in the console of south' }).click();
    await unlock(tokenOf(south));
    await shows('{ pin: 1234 }');
    expect(sent.join()).not.toContain(tokenOf(north));
    await south.close();
    await shows('no contact');
    await shows('{ pin: 1234 }');
  });

  withPostgres('with a standby', (cluster) => {
    test("is told that it is one, and finds the domain's losses there once it has taken over", async () => {
      const store = await cluster.createDatabase();
      const active = await startInspected('north', { store });
      const standby = await startInspected('north', { store });
      const robot = await caller('robot@north', active.address);
      await robot.stub(MyService, 'hub@north/desk').fooA({ name: 'ant' }, { lease: 1_500 });
      const { page, shows } = await open(`${standby.url}#dead`);
      await shows(`This mediator is a standby. Ask the active one, which takes devices at ${active.address}`);
      expect(await page.innerText('header')).toMatch(/north[^]+standby/);

      await expect.poll(async () => (await active.ask('dead-letters')).total).toBe(1);
      await active.close();
      await shows("{ name: 'ant' }");
      await page.locator('header .good').waitFor();
    });
  });
});
