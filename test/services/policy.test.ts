import { expect, test } from 'vitest';
import { Door, doorman, realmFleet } from '../realm/fleet.js';

const policy = (services: string) => `
roles:
  porter: { serve: home.Door, subscribe: true, services: ${services} }
  guest: { call: home.Door.open, serve: home.Door, subscribe: true }
`;

async function house() {
  const fleet = await realmFleet();
  const north = await fleet.mediator('north', { policy: fleet.setPolicy(policy('door')) });
  const porter = await fleet.device('porter@north', north, { roles: ['porter'] });
  const guest = await fleet.device('guest@north', north, { roles: ['guest'] });
  await porter.serve(Door, 'door', doorman(), { service: 'door' });
  return { fleet, porter, guest, door: guest.stub(Door, 'service:door') };
}

test('only a role with the right may be a member, by serving or by subscribing', async () => {
  const { guest, porter } = await house();
  const denial = { code: 'permission_denied', message: expect.stringContaining('may not be a member of the service') };
  await expect(guest.serve(Door, 'door', doorman(), { service: 'door' })).rejects.toMatchObject(denial);
  await expect(guest.subscribe('true', () => {}, { service: 'door' })).rejects.toMatchObject(denial);
  await expect(porter.subscribe('true', () => {}, { service: 'audit' })).rejects.toMatchObject(denial);
  await porter.subscribe('true', () => {}, { service: 'door' });
});

test('a caller needs the right to the method, and the member sees who it is', async () => {
  const { door } = await house();
  expect(await door.open({ text: 'open' })).toBe('open for guest@north');
  await expect(door.knock({ text: '' })).rejects.toMatchObject({ code: 'permission_denied', mayHaveRun: false });
});

test('a member that loses the right gets no more calls until it has it back', async () => {
  const { fleet, porter, door } = await house();
  const denied = new Promise((resolve) => porter.on('denied', resolve));
  fleet.setPolicy(policy('other'));
  await denied;
  await expect(door.open({ text: '' }, { timeout: 300 })).rejects.toMatchObject({ code: 'deadline_exceeded' });
  fleet.setPolicy(policy('service:door'));
  expect(await door.open({ text: 'again' })).toBe('again for guest@north');
});
