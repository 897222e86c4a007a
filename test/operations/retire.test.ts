import { expect, test } from 'vitest';
import { eventually } from '../cli/shell.js';
import { connectDevice } from '../support/devices.js';
import { startInspected } from '../support/inspected.js';
import { esperanto } from '../support/processes.js';
import { testRealm } from '../support/realm.js';
import { scratchFolder } from '../support/scratch.js';

const domainsOf = async (mediator) => (await mediator.ask('status')).domains.map(({ domain }) => domain);

test('esperanto retire removes a dead domain from every mediator, once it is confirmed', async () => {
  const north = await startInspected('north');
  const south = await startInspected('south', { join: north.federation });
  const eastOptions = { join: north.federation, data: scratchFolder() };
  const east = await startInspected('east', eastOptions);
  await eventually(async () => expect(await domainsOf(south)).toContain('east'));
  const retire = (...args: string[]) => esperanto('retire', ...args, '--admin', north.admin);
  const refusal = await fetch(`${north.url}retirements?domain=east`, { method: 'POST' });
  expect([refusal.status, await refusal.text()]).toEqual([409, expect.stringContaining('esperanto drain')]);

  await east.close();
  expect(await retire('east')).toMatchObject({ code: 2, stderr: expect.stringContaining('Add --yes') });
  expect(await domainsOf(north)).toContain('east');
  expect(await retire('east', '--yes')).toMatchObject({ code: 0, stdout: 'Retired east.\n' });
  await eventually(async () => expect(await domainsOf(south)).toEqual(['south', 'north']));
  const listed = await (await fetch(`${south.url}retirements`)).json();
  expect(listed).toMatchObject({ retirements: [{ domain: 'east', by: 'north' }] });
  expect((await esperanto('status', '--admin', south.admin)).stdout).toContain('\nRetired domains: east\n');

  const robot = await connectDevice('robot@east', south.address);
  await expect(robot.space.write({ to: 'space:east', params: {} })).rejects.toThrow('east was retired for good');
  // On a busy machine the refusal may come only after the start.
  const outcome = await startInspected('east', eastOptions).catch((error) => error);
  if (outcome instanceof Error) expect(outcome.message).toContain('east was retired for good');
  else await eventually(async () => expect(await (await fetch(`${outcome.url}readyz`)).text()).toContain('retired'));
});

test('neither --yes, the admin port nor a program discards a shared space unless it says so', async () => {
  const north = await startInspected('north');
  const east = await startInspected('east', { join: north.federation });
  const clerk = await connectDevice('clerk@north', north.address);
  await clerk.space.write({ to: 'space:east', params: { n: 1 } });
  expect(await east.drain()).toMatchObject({ state: 'drained' });
  const retire = (...args: string[]) => esperanto('retire', 'east', '--yes', '--admin', north.admin, ...args);
  const refusal = /1 tuple in its shared space.*"esperanto space export space:east --out FILE".*--discard/;
  expect(await retire()).toMatchObject({ code: 1, stderr: expect.stringMatching(refusal) });
  await expect(north.retire('east')).rejects.toThrow(refusal);
  const post = async (query: string) => (await fetch(`${north.url}retirements?${query}`, { method: 'POST' })).status;
  expect([await post('domain=east'), await post('domain=east&discard=no')]).toEqual([409, 400]);
  const plan = await fetch(`${north.url}retirements/plan?domain=east&discard=true`);
  expect(await plan.json()).toMatchObject({ state: 'drained', discards: { spaceTuples: 1, retainedEvents: 0 } });
  expect(await retire('--discard')).toMatchObject({ code: 0, stdout: 'Retired east.\n' });
});

test('in a realm, an account on the machine is not enough to retire a domain', async () => {
  const north = await startInspected('north', { credentials: await (await testRealm()).mediator('north') });
  const response = await fetch(`${north.url}retirements?domain=east`, { method: 'POST' });
  expect([response.status, (await response.json()).message]).toEqual([401, expect.stringContaining('admin token')]);
});
