import { appendFileSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { openDevice } from '../../device/api/open.js';
import { connect, EsperantoError } from '../../device/index.js';
import { SYSTEM } from '../../device/node/connect.js';
import { RealmFolder } from '../../shared/node/identity/realm-folder.js';
import { openRealm } from '../../shared/node/identity/realm.js';
import { platform, systemClock } from '../../shared/node/platform.js';
import { testRealm } from '../support/realm.js';
import { Door, doorman, realmFleet } from './fleet.js';

const TABLET = 'tablet@north';
const SOME_KEY = Buffer.from(platform.crypto.expandSigningKey(new Uint8Array(32)).publicKey).toString('base64url');

/** A mediator, a hub that serves a door, and a back end whose terms a test can change. */
async function site(mediatorOptions = (_fleet) => ({})) {
  const fleet = await realmFleet();
  const north = await fleet.mediator('north', mediatorOptions(fleet));
  const hub = await fleet.device('hub@north', north, { roles: ['hub'] });
  const knocks: string[] = [];
  await hub.serve(Door, 'door', doorman(knocks));
  const backEnd = { terms: { device: TABLET }, failure: undefined, keys: [], answers: [] };
  async function credentials({ publicKey }) {
    backEnd.keys.push(publicKey);
    if (backEnd.failure) throw backEnd.failure;
    backEnd.answers.push(await fleet.realm.issue({ ...backEnd.terms, publicKey }));
    return backEnd.answers.at(-1);
  }
  async function tablet(options = {}, environment = SYSTEM) {
    const device = await openDevice({ credentials, mediators: [north.address], ...options }, environment);
    onTestFinished(() => device.close({ timeout: 0 }));
    return Object.assign(device, { door: device.stub(Door, 'hub@north/door') });
  }
  return { ...fleet, north, hub, knocks, backEnd, tablet };
}

test('calls go on in both directions, once and in order, while the credentials are renewed again and again', async () => {
  const { hub, knocks, backEnd, tablet, logs } = await site();
  backEnd.terms.valid = 5_000;
  const device = await tablet();
  const [heard, states] = [[], []];
  await device.serve(Door, 'door', doorman(heard));
  await device.door.open({ text: 'first' });
  device.on('status', ({ state }) => states.push(state));

  const sent = [];
  const back = hub.stub(Door, `${TABLET}/door`);
  while (backEnd.answers.length < 4) {
    const text = String(sent.length);
    sent.push(text);
    const [answer] = await Promise.all([device.door.open({ text }), device.door.knock({ text }), back.knock({ text })]);
    expect(answer).toBe(`${text} for ${TABLET}`);
  }

  await expect.poll(() => [knocks.length, heard.length]).toEqual([sent.length, sent.length]);
  expect([knocks, heard]).toEqual([sent, sent]);
  expect(states).toEqual([]);
  expect(new Set(backEnd.keys).size).toBe(backEnd.keys.length);
  expect(backEnd.answers.join()).not.toContain('PRIVATE');
  expect(JSON.stringify(logs)).not.toContain('expire soon');
});

test('a role that the back end adds is in force after the next renewal', async () => {
  const policy = 'roles: { hub: { serve: "*" }, guest: { call: "*" } }';
  const { backEnd, tablet } = await site((fleet) => ({ policy: fleet.setPolicy(policy) }));
  backEnd.terms.valid = 3_000;
  const { door } = await tablet();
  await expect(door.open({ text: 'a' })).rejects.toMatchObject({ code: 'permission_denied' });
  backEnd.terms.roles = ['guest'];
  await expect.poll(() => door.open({ text: 'b' }).catch(String)).toBe(`b for ${TABLET}`);
});

test('calls wait out a back end that is down for longer than the credentials last', async () => {
  const { backEnd, tablet } = await site();
  const warn = vi.spyOn(platform, 'warn').mockReturnValue();
  backEnd.terms.valid = 2_000;
  const device = await tablet();
  backEnd.failure = new Error('502 Bad Gateway');
  await expect.poll(() => device.status.reason).toBe('The credentials callback failed: 502 Bad Gateway.');
  await expect(device.door.open({ text: 'a' }, { timeout: 50 })).rejects.toThrow(/502 Bad Gateway/);
  const answer = device.door.open({ text: 'b' });

  backEnd.failure = undefined;
  await device.moveIn();

  expect(await answer).toBe(`b for ${TABLET}`);
  expect(warn.mock.calls).toEqual([[expect.stringContaining('could not be renewed'), expect.stringContaining('502')]]);
});

test('a device that slept through its renewal asks as soon as a mediator finds its credentials expired', async () => {
  const { backEnd, tablet } = await site();
  backEnd.terms.valid = 2_000;
  // The renewal is the one timer that is set for this share of the certificate's life, which is 2 or 3 whole seconds.
  const random = { ...SYSTEM.random, fraction: () => 0.123 };
  const isRenewal = (delayMs: number) => [2_000, 3_000].includes(Math.round(delayMs / (0.4 + 0.2 * 0.123)));
  const after = vi.fn((delayMs, callback) => systemClock.after(isRenewal(delayMs) ? 1e9 : delayMs, callback));
  const clock = { now: () => systemClock.now(), wall: () => 0, soon: systemClock.soon, after };
  const device = await tablet({}, { ...SYSTEM, clock, random });
  backEnd.terms.valid = 60_000;

  await expect.poll(() => backEnd.answers.length).toBe(2);

  expect(after.mock.calls.some(([delayMs]) => isRenewal(delayMs))).toBe(true);
  expect(await device.door.open({ text: 'a' })).toBe(`a for ${TABLET}`);
});

test('a device that starts with no back end queues its calls, and sends them once it has credentials', async () => {
  const { backEnd, tablet, knocks } = await site();
  backEnd.failure = new TypeError('fetch failed');
  const device = await tablet({ id: TABLET, wait: false });
  await device.door.knock({ text: 'queued' }, { until: 'queued' });
  await expect.poll(() => device.status).toMatchObject({ reason: expect.stringContaining('fetch failed') });
  expect(device.traffic.sent).toBe(0);
  backEnd.failure = undefined;
  await expect.poll(() => knocks).toEqual(['queued']);
});

test('a robot restarts on the credentials in its state file while the back end is away, but not once refused', async () => {
  const { backEnd, tablet, folder } = await site();
  vi.spyOn(platform, 'warn').mockReturnValue();
  const options = { id: TABLET, state: join(folder, 'tablet.db') };
  const first = await tablet(options);
  if (process.platform !== 'win32')
    for (const file of [options.state, `${options.state}-wal`]) expect(statSync(file).mode & 0o777).toBe(0o600);
  await first.close();

  backEnd.failure = new TypeError('fetch failed');
  const second = await tablet(options);
  expect(await second.door.open({ text: 'a' })).toBe(`a for ${TABLET}`);
  await second.close();

  backEnd.failure = new EsperantoError('permission_denied', 'Signed out.');
  await expect(tablet(options)).rejects.toMatchObject({ code: 'permission_denied' });
  backEnd.failure = new TypeError('fetch failed');
  await expect(tablet({ ...options, timeout: 3_500 })).rejects.toThrow(/Not connected .* fetch failed/);
});

test('a revoked device is closed, and its back end refuses it until an operator lets it back in', async () => {
  const { realm, north, tablet } = await site();
  const device = await tablet();

  realm.revoke(TABLET);
  const body = readFileSync(join(realm.dir, 'revocations.txt'));
  await fetch(`http://${north.admin}/revocations`, { method: 'POST', body, headers: { 'content-type': 'text/plain' } });

  await expect.poll(() => device.status.state).toBe('closed');
  await expect(device.moveIn()).rejects.toThrow(/barred\.txt.* connect again/);
  await expect(tablet()).rejects.toMatchObject({
    code: 'permission_denied',
    message: expect.stringContaining('barred.txt'),
  });
  writeFileSync(join(realm.dir, 'barred.txt'), `\ufeffvan@north\r\n# ${TABLET} was found\r\n`);
  expect((await tablet()).status.state).toBe('connected');
});

test('each mistake in a callback is named at once', async () => {
  const { realm, north } = await site();
  const { issue } = openRealm(realm.dir);
  const file = readFileSync(await realm.device(TABLET), 'utf8');
  const attempt = (credentials, options = {}) =>
    expect(connect({ id: TABLET, credentials, mediators: [north.address], timeout: 60_000, ...options })).rejects;

  await attempt(async () => new Response('')).toThrow(/returned .* Return the text that realm\.issue made/);
  await attempt(() => '<!doctype html>').toThrow(/returned "<!doctype html>"/);
  await attempt(() => file).toThrow(/it holds a member's credentials/);
  await attempt(() => issue({ device: TABLET, publicKey: SOME_KEY })).toThrow(/it is for another key/);
  await attempt(({ publicKey }) => issue({ device: 'van@north', publicKey })).toThrow(/for van@north, not tablet/);
  await attempt(() => '', { id: undefined, wait: false }).toThrow(/Give its id too/);
  await attempt(await issue({ device: TABLET, publicKey: SOME_KEY })).toThrow(/a certificate without its key/);
  await attempt(7).toThrow(/credentials is 7/);
});

test.each([TABLET, undefined])('a callback that never answers is given up, with the id %s', async (id) => {
  let signal;
  const credentials = (request) => new Promise<string>(() => (signal = request.signal));
  await expect(connect({ id, credentials, mediators: ['127.0.0.1:9'], timeout: 50 })).rejects.toMatchObject({
    code: 'unavailable',
    message: expect.stringMatching(/credentials callback .*not answer/),
  });
  expect(signal.aborted).toBe(true);
});

test('a back end is told what is wrong with its terms, and issues nothing', async () => {
  const { dir } = await testRealm();
  const attempt = (terms) => expect(openRealm(dir).issue({ device: TABLET, publicKey: SOME_KEY, ...terms })).rejects;

  for (const publicKey of [undefined, { publicKey: SOME_KEY }, SOME_KEY.slice(1), 'A'.repeat(43)])
    await attempt({ publicKey }).toThrow(/publicKey is no key/);
  await attempt({ device: 'north' }).toThrow(/not a device id/);
  await attempt({ roles: 'hub' }).toThrow(/Give a list/);
  await attempt({ roles: ['a\nOU=hub'] }).toThrow(/A role/);
  for (const valid of [3_600, 86_400, '1h', NaN, Infinity])
    await attempt({ valid }).toThrow(/from 5 minutes to 365 days/);
  await attempt({ role: ['hub'] }).toThrow(/roles/);
  expect(new RealmFolder(dir).issued()).toEqual([]);
  expect(() => openRealm(join(dir, 'missing'))).toThrow(/no such file/);
});

test("a realm's folder does not grow with renewals, nor with a device that asks without end", async () => {
  const { dir } = await testRealm();
  const issue = () => openRealm(dir).issue({ device: TABLET, publicKey: SOME_KEY });
  vi.useFakeTimers({ toFake: ['Date'] });
  onTestFinished(() => void vi.useRealTimers());

  for (let renewals = 0; renewals < 20; renewals++) {
    vi.advanceTimersByTime(1_800_000);
    await issue();
  }
  expect(new RealmFolder(dir).issued()).toHaveLength(3);

  const folder = join(dir, 'short-lived', readdirSync(join(dir, 'short-lived'))[0]);
  for (let serial = 0; serial < 997; serial++) appendFileSync(join(folder, `${Date.now()}-${serial}.json`), '');
  await expect(issue()).rejects.toMatchObject({ code: 'resource_exhausted' });
});
