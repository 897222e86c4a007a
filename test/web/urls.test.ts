import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { WebSocket } from 'ws';
import { openDevice } from '../../device/api/open.js';
import { connect } from '../../device/index.js';
import { SYSTEM } from '../../device/node/connect.js';
import { startMediator } from '../../mediator/index.js';
import { formatEndpoint, parseMediatorAddress } from '../../shared/base/endpoint.js';
import { readConfigFile } from '../../tools/cli/config-file.js';
import { start } from '../failover/site.js';
import { Door, doorman } from '../realm/fleet.js';
import { connectDevice } from '../support/devices.js';
import { scratchFolder } from '../support/scratch.js';

const mediatorOf = (domain: string, options = {}) => start(domain, { data: scratchFolder(), ...options });

/** Resolves to `open` if the mediator answers a knock, or else to the code with which it closes the stream. */
async function knock(address: string, headers: object) {
  const socket = new WebSocket(`ws://${address}/any/path`, 'ncsocks.1', { headers });
  onTestFinished(() => socket.terminate());
  socket.on('open', () => socket.send(Buffer.from('e40102030405060000', 'hex')));
  return Promise.race([once(socket, 'message').then(() => 'open'), once(socket, 'close').then(([code]) => code)]);
}

test.each([
  [' WSS://Fleet.Example:443/Esperanto?site=1 ', 'wss://fleet.example/Esperanto?site=1', 'fleet.example', 443],
  ['ws://[::1]:7400', 'ws://[::1]:7400/', '::1', 7400],
  ['ws://2130706433/', 'ws://127.0.0.1/', '127.0.0.1', 80],
])('%j is the address %s', (text, url, host, port) => {
  expect(parseMediatorAddress(text, 'It')).toEqual({ url, host, port });
  expect(formatEndpoint(parseMediatorAddress(text, 'It'))).toBe(url);
});

test.each([
  'https://fleet.example/esperanto',
  'fleet.example/esperanto',
  '/esperanto',
  'wss://',
  'wss://fleet.example:0/',
  'wss://fleet.example/#top',
  'wss://me:hunter2@fleet.example/',
  `wss://fleet.example/${'x'.repeat(1_024)}`,
])('%.40s is refused, and no password is shown', async (address) => {
  const error = await connect({ id: 'van@north', mediators: [address] }).catch((thrown) => thrown);
  expect(error).toMatchObject({ code: 'invalid_argument', message: expect.stringContaining('like wss://fleet.') });
  expect(error.message).not.toContain('hunter2');
});

test.each(['wss://fleet.example/', 'ws://127.0.0.1.example/', 'ws://192.0.2.1/'])(
  'without credentials a device does not dial %s',
  async (address) => {
    const dialled = [];
    const network = { ...SYSTEM.network, openStream: async (to) => void dialled.push(to) };
    await expect(openDevice({ id: 'van@north', mediators: [address] }, { ...SYSTEM, network })).rejects.toMatchObject({
      code: 'failed_precondition',
      message: expect.stringContaining('insecure: true'),
    });
    expect(dialled).toEqual([]);
  },
);

test('a device that does not wait says in its status why it gets nowhere, and stops once it is in', async () => {
  const north = await mediatorOf('north');
  const device = await connect({ id: 'van@north', mediators: [`wss://${north.address}/`], wait: false });
  onTestFinished(() => device.close());
  await expect.poll(() => device.status.reason).toMatch(/Cannot reach a mediator at wss:.* takes ws:/);
  await device.moveIn(`ws://${north.address}/`);
  expect(device.status).toMatchObject({ state: 'connected', reason: undefined });
});

test('a device moves from a port to a URL and back, and its calls go on', async () => {
  const north = await mediatorOf('north');
  const south = await mediatorOf('south', { join: north.federation });
  const [hub, van] = [await connectDevice('hub@north', north.address), await connectDevice('van@north', north.address)];
  await van.serve(Door, 'door', doorman());
  const door = hub.stub(Door, 'van@north/door');
  await van.moveIn(`ws://${south.address}/esperanto`);
  expect([van.status.domain, await door.open({ text: 'open' })]).toEqual(['south', 'open for hub@north']);
  await van.moveIn(north.address);
  expect([van.status.domain, await door.open({ text: 'again' })]).toEqual(['north', 'again for hub@north']);
});

test('a device is told only of mediators that it can get into the way it came', async () => {
  const page = 'http://localhost:5173';
  const north = await mediatorOf('north', { allowOrigin: page });
  const joined = (domain: string, options: object) => mediatorOf(domain, { join: north.federation, ...options });
  const [plain, closed, open] = await Promise.all([
    joined('plain', { allowOrigin: page }),
    joined('closed', { advertiseUrl: 'ws://localhost:1/closed' }),
    joined('open', { advertiseUrl: 'ws://localhost:1/open', allowOrigin: page }),
  ]);
  await expect.poll(() => north.get('/healthz')).toMatchObject([200, { counters: { links: 3 } }]);

  /** Whom a device dials once its own mediator is out of reach. */
  async function fallbacksOf(name: string, address: string, origin?: string) {
    const state = join(scratchFolder(), 'state.db');
    const options = { id: `${name}@north`, mediators: [address], state };
    await (await openDevice(options, { ...SYSTEM, network: { ...SYSTEM.network, origin } })).close();
    const dialled = new Set<string>();
    const refuse = async (to) => (dialled.add(formatEndpoint(to)), Promise.reject(new Error('offline')));
    const network = { resolve: SYSTEM.network.resolve, open: refuse, openStream: refuse };
    const device = await openDevice({ ...options, wait: false }, { ...SYSTEM, network });
    // Each fails at once, so all have been tried by the time that the first is seen.
    await expect.poll(() => dialled.size).toBeGreaterThan(1);
    await device.close();
    return [...dialled].slice(1).sort();
  }
  const url = `ws://${north.address}/`;
  const all = [
    fallbacksOf('robot', north.address),
    fallbacksOf('van', url),
    fallbacksOf('page-on-the-lan', north.address, page),
    fallbacksOf('page', url, page),
  ];
  expect(await Promise.all(all)).toEqual([
    [plain.address, closed.address, open.address].sort(),
    ['ws://localhost:1/closed', 'ws://localhost:1/open'],
    [plain.address, open.address].sort(),
    ['ws://localhost:1/open'],
  ]);
});

test('only the origins that were named are admitted, and the log says who was not, but not without end', async () => {
  const allowOrigin = ['HTTPS://Fleet.Example:443/', 'capacitor://localhost'];
  const north = await mediatorOf('north', { insecure: true, allowOrigin });
  for (const origin of ['https://fleet.example', 'capacitor://localhost'])
    expect(await knock(north.address, { origin })).toBe('open');
  for (const origin of ['http://fleet.example', 'https://fleet.example:8443', 'https://fleet.example.org', 'null', ''])
    expect(await knock(north.address, { origin, 'keep-alive': 'direct' })).toBe(4001);
  expect(north.log()).toMatch(/turned away.*https:\/\/fleet\.example\.org.*--allow-origin/);
  for (let count = 0; count < 100; count++) await knock(north.address, { origin: 'null' });
  expect(north.log().match(/turned away/g)).toHaveLength(60);
});

test('by default no page is admitted, not even one on this machine', async () => {
  const north = await mediatorOf('north');
  expect(await knock(north.address, { origin: 'http://localhost:5173' })).toBe(4001);
  expect(await knock(north.address, { 'keep-alive': 'direct' })).toBe('open');
});

test('without credentials, a page that a proxy says it has forwarded is not admitted', async () => {
  const origin = 'http://localhost:5173';
  const north = await mediatorOf('north', { allowOrigin: origin });
  expect(await knock(north.address, { origin })).toBe('open');
  expect(await knock(north.address, { origin, 'x-forwarded-for': '192.0.2.1' })).toBe(4002);
  expect(await knock(north.address, { 'keep-alive': 'direct', forwarded: 'for=192.0.2.1' })).toBe(4002);
});

test.each([
  [[], '192.0.2.1', '127.0.0.1'],
  ['127.0.0.1', '192.0.2.7, 192.0.2.1', '192.0.2.1'],
  [['127.0.0.1', '10.0.0.0/24'], '192.0.2.7, 2001:db8::1, 10.0.0.9', '2001:db8::1'],
  ['127.0.0.1', '192.0.2.7, unknown', '127.0.0.1'],
])('with trustProxy %j, a request forwarded for %j is from %s', async (trustProxy, chain, from) => {
  const north = await mediatorOf('north', { insecure: true, trustProxy });
  await knock(north.address, { origin: 'null', 'x-forwarded-for': chain });
  expect(north.log()).toContain(`"from":"${from}"`);
});

test.each([
  [{ allowOrigin: '*' }, 'Name each one in full'],
  [{ allowOrigin: 'https://*.fleet.example' }, 'Name each one in full'],
  [{ allowOrigin: 'localhost:5173' }, 'like https://fleet.example'],
  [{ allowOrigin: 'null' }, 'not the origin of a page'],
  [{ allowOrigin: [7] }, 'not the origin of a page'],
  [{ allowOrigin: 'wss://fleet.example' }, 'not the origin of a page'],
  [{ allowOrigin: 'http://localhost:5173/app/' }, 'Give http://localhost:5173'],
  [{ allowOrigin: Array.from({ length: 65 }, (_, port) => `http://localhost:${port + 1}`) }, 'at most 64'],
  [{ allowOrigin: 'https://fleet.example' }, '--credentials'],
  [{ advertiseUrl: 'wss://fleet.example/esperanto' }, '--credentials'],
  [{ advertiseUrl: 'https://localhost/esperanto' }, 'Give a wss:// or ws:// URL'],
  [{ trustProxy: 'nginx' }, 'Give an IP address'],
  [{ trustProxy: '10.0.0.0/33' }, 'Give an IP address'],
])('a mediator does not start with %j', async (options, remedy) => {
  const starting = startMediator({ domain: 'north', listen: '127.0.0.1:0', data: scratchFolder(), ...options });
  await expect(starting).rejects.toThrow(remedy);
});

test('a file gives one origin or several', () => {
  const file = join(scratchFolder(), 'north.yaml');
  writeFileSync(
    file,
    'allowOrigin:\n  - https://a.example\n  - https://b.example\ntrustProxy: 127.0.0.1\nadvertiseUrl: wss://a.example/n\n',
  );
  expect(readConfigFile(file)).toEqual({
    allowOrigin: ['https://a.example', 'https://b.example'],
    trustProxy: ['127.0.0.1'],
    advertiseUrl: 'wss://a.example/n',
  });
});
