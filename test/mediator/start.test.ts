import { once } from 'node:events';
import { existsSync, writeFileSync } from 'node:fs';
import { createServer, type AddressInfo } from 'node:net';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { EsperantoError, startMediator } from '../../mediator/index.js';
import { settle } from '../../mediator/host/start-options.js';
import { COMMAND } from '../support/paths.js';
import { startProgram } from '../support/processes.js';
import { scratchFolder, silentSocket } from '../support/scratch.js';

async function start(options = {}) {
  const mediator = await startMediator({ domain: 'north', listen: '127.0.0.1:0', data: scratchFolder(), ...options });
  onTestFinished(() => mediator.close());
  return mediator;
}

async function expectRefusal(options: object, cause: string) {
  const error = await start(options).catch((thrown) => thrown);
  expect(error).toBeInstanceOf(EsperantoError);
  expect(error.message).toContain(cause);
  expect(error.message).not.toContain('\n');
}

test('the federation and admin ports follow the listening port unless they are given', async () => {
  const ports = async (options: object) => {
    const { listen, federation, admin } = await settle({ domain: 'north', data: 'unused', ...options });
    return [listen, federation, admin].map(({ host, port }) => `${host} ${port}`).join();
  };
  expect(await ports({})).toBe('127.0.0.1 7400,127.0.0.1 7401,127.0.0.1 7402');
  expect(await ports({ listen: 'localhost:0' })).toBe('127.0.0.1 0,127.0.0.1 0,127.0.0.1 0');
  expect(await ports({ listen: ' [::1]:9000 ', federation: '127.0.0.1:80' })).toBe('::1 9000,127.0.0.1 80,::1 9002');
});

test('the admin port answers /healthz, and knows what it does not serve', async () => {
  const { admin } = await start();
  const health = await fetch(`http://${admin}/healthz?probe=1`);
  expect(health.status).toBe(200);
  expect(await health.json()).toEqual({ status: 'ok', domain: 'north', counters: expect.any(Object) });
  expect((await fetch(`http://${admin}/nowhere`)).status).toBe(404);
  expect((await fetch(`http://${admin}/healthz`, { method: 'POST' })).status).toBe(404);
});

test('a mediator joins another, and is known by the host that it advertises', async () => {
  const entries: object[] = [];
  const keep = (fields: object) => void entries.push(fields);
  const north = await start({ log: { debug: keep, info: keep, warn: keep, error: keep } });
  const south = await start({ domain: 'south', join: north.federation, advertise: 'localhost' });
  const address = south.federation.replace('127.0.0.1', 'localhost');
  await expect.poll(() => entries, { timeout: 30_000 }).toContainEqual({ peer: 'south', address });
});

test.each([
  [{ lisen: '127.0.0.1:0' }, 'no option "lisen". Did you mean "listen"?'],
  [{ domain: 'far north' }, 'domain is "far north"'],
  [{ data: undefined }, 'data is undefined'],
  [{ listen: 7400 }, 'listen is 7400'],
  [{ listen: '127.0.0.1:65534' }, 'leaves none for admin'],
  [{ join: ['north'] }, 'join is "north"'],
  [{ insecure: 'false' }, 'insecure is "false"'],
  [{ limits: 5 }, 'limits is 5'],
  [{ log: true }, 'not a logger'],
])('%o is refused before anything is created', async (options, cause) => {
  const data = join(scratchFolder(), 'data');
  await expectRefusal({ data, ...options }, cause);
  expect(existsSync(data)).toBe(false);
});

test.each(['listen', 'federation', 'admin', 'join', 'advertise'])('%s must be on loopback', async (name) => {
  await expect(settle({ domain: 'north', data: 'unused', [name]: '0.0.0.0:7400' })).rejects.toThrow(
    new RegExp(`^${name} is "0.0.0.0:7400".+loopback only`),
  );
});

test('insecure allows other addresses, keeps the admin port on loopback, and wants a real host to dial', async () => {
  const options = { domain: 'north', data: 'unused', insecure: true, listen: '0.0.0.0:7400' };
  expect(await settle({ ...options, join: '10.0.0.2:7401', advertise: '10.0.0.1' })).toMatchObject({
    federation: { host: '0.0.0.0', port: 7401 },
    admin: { host: '127.0.0.1', port: 7402 },
    join: ['10.0.0.2:7401'],
  });
  await expect(settle({ ...options, advertise: '::' })).rejects.toThrow(/names no machine.+--advertise/);
  await expect(settle({ ...options, join: '0.0.0.0:7401' })).rejects.toThrow(/names no machine/);
});

test('a file in the place of the data folder is named', async () => {
  const data = join(scratchFolder(), 'data');
  writeFileSync(data, '');
  await expectRefusal({ data }, 'a file is in the way');
});

test('a start that fails, like a close, frees the ports and the folder', async () => {
  const data = scratchFolder();
  const first = await start({ data });
  await Promise.all([first.close(), first.close()]);
  const same = { data, listen: first.address, federation: first.federation, admin: first.admin };
  const squatter = createServer().listen(0, '127.0.0.1');
  onTestFinished(() => void squatter.close());
  await once(squatter, 'listening');
  const taken = `127.0.0.1:${(squatter.address() as AddressInfo).port}`;

  await expectRefusal({ ...same, listen: (await silentSocket()).address }, 'in use');
  await expectRefusal({ ...same, listen: taken }, 'in use');
  await expectRefusal({ ...same, federation: taken }, `${taken}: the port is in use`);
  await expectRefusal(
    { ...same, admin: taken },
    `${taken}: the port is in use. By default a mediator takes three ports in a row`,
  );
  await expectRefusal({ ...same, domain: 'south' }, 'north');
  expect(await start(same)).toMatchObject({ address: first.address, admin: first.admin });
});

test('the command takes its settings from the environment, lets a flag win, and stops cleanly', async () => {
  const north = await start();
  const settings = {
    DOMAIN: 'loser',
    LISTEN: '127.0.0.1:0 ',
    DATA: scratchFolder(),
    JOIN: north.federation,
    ADMIN: '',
  };
  const variables = Object.entries(settings).map(([name, value]) => `ESPERANTO_${name}=${value}`);
  const command = [process.execPath, COMMAND, 'mediator', '--domain', 'south'];
  const south = startProgram('env', [...variables, ...command]);
  let log = '';
  south.child.stderr.on('data', (text) => (log += text));
  expect(await south.firstLine()).toMatch(/^Mediator south is ready: devices \S+, federation \S+, admin \S+$/);
  await expect.poll(() => log, { timeout: 30_000 }).toContain('"peer":"north"');

  expect(await south.stop()).toMatchObject({ code: 0 });
  expect(JSON.parse(log.trimEnd().split('\n').at(-1)!)).toMatchObject({
    level: 'info',
    domain: 'south',
    msg: 'Stopped.',
  });
});
