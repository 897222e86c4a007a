import { once } from 'node:events';
import { request } from 'node:http';
import { json } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import { startMediator } from '../../mediator/index.js';
import { settle } from '../../mediator/host/start-options.js';
import { testRealm } from '../support/realm.js';
import { scratchFolder } from '../support/scratch.js';

const adminToken = 'correct-horse-battery';
const bearer = { authorization: `Bearer ${adminToken}` };
const plain = { 'content-type': 'text/plain' };
const asFile = (signed: Uint8Array[]) => signed.map((bytes) => `${Buffer.from(bytes).toString('base64')}\r\n`).join('');

async function start(options = {}) {
  const mediator = await startMediator({ domain: 'north', listen: '127.0.0.1:0', data: scratchFolder(), ...options });
  onTestFinished(() => mediator.close());
  async function ask(route: string, headers = {}, body?: string) {
    const [method, path] = route.split(' ');
    const [response] = await once(
      request(`http://${mediator.admin}${path}`, { method, headers }).end(body),
      'response',
    );
    expect(Object.keys(response.headers).join()).not.toContain('access-control');
    return { status: response.statusCode, body: await json(response) };
  }
  return { ask, admin: mediator.admin };
}

test('the admin port stays on loopback in a realm, and leaves it only with a token', async () => {
  const credentials = await (await testRealm()).mediator('north');
  const options = { credentials, data: 'unused', listen: '0.0.0.0:7400' };
  expect((await settle(options)).admin).toEqual({ host: '127.0.0.1', port: 7402 });
  await expect(settle({ ...options, admin: '0.0.0.0:7402', insecure: true })).rejects.toThrow(/--admin-token/);
  expect((await settle({ ...options, admin: '0.0.0.0:7402', adminToken })).admin.host).toBe('0.0.0.0');
  await expect(settle({ ...options, adminToken: '' })).rejects.toThrow(/adminToken must be/);
});

test('with a token set, a request without it learns only that the mediator is up', async () => {
  const { ask } = await start({ adminToken });
  expect(await ask('GET /healthz')).toEqual({ status: 200, body: { status: 'ok' } });
  expect(await ask('GET /healthz', bearer)).toMatchObject({ status: 200, body: { domain: 'north' } });
  for (const route of ['POST /revocations', 'GET /other']) expect((await ask(route, plain)).status).toBe(401);
  for (const authorization of ['Bearer wrong', `Bearer ${adminToken}x`, adminToken, 'Bearer ']) {
    expect(await ask('GET /healthz', { authorization })).toMatchObject({
      status: 401,
      body: { code: 'unauthenticated' },
    });
  }
  expect((await ask('GET /healthz', { host: 'proxy.example' })).status).toBe(403);
  expect((await ask('GET /healthz', { host: 'proxy.example', ...bearer })).status).toBe(200);
});

test("another site's page can neither read nor drive the admin port", async () => {
  const realm = await testRealm();
  const { ask, admin } = await start({ credentials: await realm.mediator('north') });
  await realm.device('robot@north');
  const file = asFile(realm.revoke('robot@north'));
  for (const headers of [
    { host: 'rebound.example', origin: 'http://rebound.example', 'sec-fetch-site': 'same-origin' },
    { host: '127.0.0.1.rebound.example' },
    { origin: 'https://other.example' },
    { origin: 'http://127.0.0.1:1' },
    { origin: 'null' },
    { 'sec-fetch-site': 'cross-site' },
    { 'sec-fetch-site': 'same-site' },
  ]) {
    for (const route of ['GET /healthz', 'OPTIONS /revocations']) expect((await ask(route, headers)).status).toBe(403);
    expect((await ask('POST /revocations', { ...plain, ...headers }, file)).status).toBe(403);
  }
  for (const host of ['localhost:9', '[::1]:9']) expect((await ask('GET /healthz', { host })).status).toBe(200);
  const own = { ...plain, origin: `http://${admin}`, 'sec-fetch-site': 'same-origin' };
  expect(await ask('POST /revocations', own, file)).toEqual({ status: 200, body: { added: 1 } });
  expect(await ask('POST /revocations', plain, file)).toEqual({ status: 200, body: { added: 0 } });
});

test('revocations that cannot be taken are answered with the cause', async () => {
  const [realm, other] = [await testRealm(), await testRealm()];
  const { ask } = await start({ credentials: await realm.mediator('north') });
  await other.device('robot@north');
  const foreign = asFile(other.revoke('robot@north'));
  const failure = (status: number, cause: RegExp) => ({
    status,
    body: { code: expect.any(String), message: expect.stringMatching(cause) },
  });
  expect(await ask('POST /revocations', plain, foreign)).toEqual(failure(400, /realm/));
  expect(await ask('POST /revocations', plain, 'what is this?')).toEqual(failure(400, /revocation/));
  expect(await ask('POST /revocations', {}, foreign)).toEqual(failure(415, /text\/plain/));
  expect(await ask('POST /revocations', plain, '#'.repeat(5 * 1024 * 1024))).toEqual(failure(413, /in parts/));
  expect(await (await start()).ask('POST /revocations', plain, foreign)).toEqual(failure(409, /--credentials/));
});
