import { describe, expect, test } from 'vitest';
import { BROWSER_OBSTACLE } from '../support/browser.js';
import { useConsoles } from '../support/console.js';
import { connectDevice } from '../support/devices.js';
import { startInspected } from '../support/inspected.js';
import { esperanto } from '../support/processes.js';
import { MyService } from './gen/my-service.js';

const PATIENTLY = { timeout: 30_000 };

/** `desk` has one member, which holds one call while another waits. `dsek` has a call and no member. */
async function office() {
  const north = await startInspected('north');
  const [hub, robot] = await Promise.all(['hub', 'robot'].map((name) => connectDevice(`${name}@north`, north.address)));
  const ids = [];
  const fooA = (_args, { id, signal }) => (ids.push(id), new Promise((end) => signal.addEventListener('abort', end)));
  await hub.serve(MyService, 'desk', { fooA, fooB() {} }, { service: 'desk', concurrency: 1 });
  for (const to of ['desk', 'desk', 'dsek']) await robot.stub(MyService, `service:${to}`).fooA({ name: to });
  await expect.poll(() => ids.length, PATIENTLY).toBe(1);
  const api = async (path: string) => (await fetch(`${north.url}api/${path}`)).json();
  return { north, ids, api };
}

test('the API, the metrics and the status command tell of services, and of no assignment', async () => {
  const { north, ids, api } = await office();
  const member = {
    device: 'hub@north',
    peer: 'desk',
    domain: 'north',
    online: true,
    revoked: false,
    concurrency: 1,
    load: 1,
  };
  expect((await api('services')).items).toEqual([
    { service: 'dsek', dispatcher: 'north', calls: 1, events: 0, unserved: true, online: 0, members: [] },
    { service: 'desk', dispatcher: 'north', calls: 2, events: 0, unserved: false, online: 1, members: [member] },
  ]);
  expect((await api('services?search=HUB')).total).toBe(1);
  expect((await api('calls?from=service:desk')).calls).toEqual([]);
  expect((await api('calls?to=hub@north')).calls).toEqual([]);
  expect((await api(`calls?id=${ids[0]}`)).calls).toMatchObject([{ from: 'robot@north', to: 'service:desk@north' }]);
  expect((await api(`calls?id=${ids[0]}`)).summary).toContain('given to the member hub@north');
  expect((await api('calls?to=service:desk')).calls.map(({ state }) => state).sort()).toEqual(['running', 'waiting']);
  const metrics = await (await fetch(`${north.url}metrics`)).text();
  expect(metrics).toContain('esperanto_services_unserved 1\n');
  expect(metrics).toContain('esperanto_service_members_online{service="desk"} 1\n');
  expect(metrics).toContain('esperanto_service_waiting_calls{service="dsek"} 1\n');
  const { stdout } = await esperanto('status', '--admin', new URL(north.url).host);
  expect(stdout).toMatch(/\ndsek +0 of 0 +north +1 +0 +nobody takes its calls\ndesk +1 of 1 +north +2 +0/);
});

describe.skipIf(BROWSER_OBSTACLE)("the console's services", () => {
  const open = useConsoles();

  test.each([1_200, 360])('are shown with members, load and what waits, %i pixels wide', async (width) => {
    const { north } = await office();
    const { page, shows, visit } = await open(north.url, { viewport: { width, height: 700 } });
    await visit('Services');
    for (const text of ['hub@north/desk', 'in north · has 1 of 1', 'nobody takes its calls']) await shows(text);
    expect(await page.evaluate(() => document.documentElement.scrollWidth - innerWidth)).toBeLessThanOrEqual(0);
    await page.getByRole('link', { name: '1 call' }).click();
    await shows('No member of service:dsek is connected');
  });
});
