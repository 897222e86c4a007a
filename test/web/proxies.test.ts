import { once } from 'node:events';
import { createServer } from 'node:http';
import { connect as connectTcp } from 'node:net';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { beforeEach, expect, onTestFinished, test, vi } from 'vitest';
import { WebSocket } from 'ws';
import { connect } from '../../device/index.js';
import { encodeHello } from '../../shared/transport/packets.js';
import { upTo } from '../disk/site.js';
import { start } from '../failover/site.js';
import { blocksOf } from '../support/manual.js';
import { freePort, pass, planSite } from '../support/nginx.js';
import { COMMAND } from '../support/paths.js';
import { withPostgres } from '../support/postgres.js';
import { esperanto, startProgram } from '../support/processes.js';
import { startPuppet } from '../support/puppet.js';
import { testRealm } from '../support/realm.js';
import { scratchFolder } from '../support/scratch.js';

const mediatorOf = (domain: string, options = {}) => start(domain, { data: scratchFolder(), ...options });
const numbers = (first: number, last: number) => upTo(last - first + 1).map((_, index) => first + index);
const countersOf = async (mediator) => (await mediator.get('/healthz'))[1].counters;
const publishTo = (url: string, patience = '30s') =>
  esperanto('publish', '{"n":1}', '-m', url, '--insecure', '--connect-timeout', patience);
/** On a busy machine a try may time out before it has learnt the cause, so this is polled. */
const complaintOf = async (url: string) => (await publishTo(url, '1500ms')).stderr;

beforeEach(() => {
  for (const name of Object.keys(process.env)) if (/_proxy$/i.test(name)) vi.stubEnv(name, undefined);
});

/** The processes that the test starts from here on trust the site's certificate. */
async function trustedSite(context) {
  const site = await planSite(context);
  vi.stubEnv('NODE_EXTRA_CA_CERTS', site.certificate);
  return site;
}

/** Passes every CONNECT that has the password to one port on loopback. */
async function connectProxy(port: number) {
  const asked: string[] = [];
  const server = createServer().listen(0, '127.0.0.1');
  server.on('connect', ({ url, headers }, socket) => {
    asked.push(url);
    socket.on('error', () => {});
    if (headers['proxy-authorization'] !== `Basic ${btoa('van:p@ss')}`) return socket.end('HTTP/1.1 407 No\r\n\r\n');
    const far = connectTcp(port, '127.0.0.1', () => socket.write('HTTP/1.1 200 OK\r\n\r\n'));
    socket.pipe(far.on('error', () => socket.destroy())).pipe(socket);
  });
  await once(server, 'listening');
  onTestFinished(() => void server.close());
  return { asked, address: `127.0.0.1:${server.address().port}` };
}

test('behind nginx, a drain sends a van to the URL of another domain, which its state file remembers', async (context) => {
  const [site, realm] = [await trustedSite(context), await testRealm()];
  const behind = async (domain: string, options = {}) =>
    mediatorOf(domain, { credentials: await realm.mediator(domain), advertiseUrl: site.wss(`/${domain}`), ...options });
  const north = await behind('north');
  const south = await behind('south', { join: north.federation });
  const nginx = await site.start(pass('/north', north.address) + pass('/south', south.address));
  const hub = await startPuppet({ credentials: await realm.device('hub@south'), mediators: [south.address] });
  const state = join(scratchFolder(), 'van.db');
  const options = { credentials: await realm.device('van@north'), mediators: [site.wss('/north')], state };
  const van = await startPuppet(options);

  const asked = hub.ask('van@north', 1, 200);
  expect(await north.drain()).toMatchObject({ state: 'drained' });
  expect(await asked).toEqual(numbers(1, 200).map((n) => 2 * n));
  expect(van.started).toEqual(numbers(1, 200));
  expect(await van.status()).toMatchObject({ state: 'connected', domain: 'south' });
  await van.write('hub@south', 1, 1, 'consumed');

  await Promise.all([van.stop(), north.close()]);
  const restarted = await startPuppet(options);
  expect(await restarted.status()).toMatchObject({ state: 'connected', domain: 'south' });
  // It has no way round the proxy.
  await nginx.stop('SIGKILL');
  await expect.poll(restarted.status).toMatchObject({ state: 'offline' });
});

withPostgres('standbys behind nginx', (cluster) => {
  async function failOver(site, urls: string[], configure: (addresses: string[]) => string[]) {
    const store = await cluster.createDatabase();
    const active = await start('north', { store, insecure: true, advertiseUrl: urls[0] });
    const standby = await start('north', { store, insecure: true, advertiseUrl: urls[1] });
    await site.start(...configure([standby.address, active.address]));
    await expect.poll(() => active.get('/drain')).toMatchObject([200, { standbys: 1 }]);
    const [van, hub] = await Promise.all(
      ['van', 'hub'].map((name) => startPuppet({ id: `${name}@north`, mediators: [urls[0]] })),
    );
    await van.write('hub@north', 1, 50, 'stored');
    await active.close();
    await van.write('hub@north', 51, 100, 'consumed');
    expect([standby.active, hub.started]).toEqual([true, numbers(1, 100)]);
  }

  test("a device that was given only the active one's URL finds the standby's", async (context) => {
    const site = await trustedSite(context);
    await failOver(site, [site.wss('/a'), site.wss('/b')], ([standby, active]) => [
      pass('/a', active) + pass('/b', standby),
    ]);
  });

  test('with the configuration in the manual, one URL leads to whichever is active', async (context) => {
    const site = await trustedSite(context);
    const [server, upstream] = blocksOf('docs/operations/proxies.md').filter(({ language }) => language === 'nginx');
    const [location] = /location .*?\}/s.exec(server.text);
    await failOver(site, [site.wss('/esperanto'), site.wss('/esperanto')], (addresses) => [
      location,
      upstream.text.replace(/10\.0\.0\.\d:7400/g, () => addresses.shift()),
    ]);
  });
});

test('a proxy in front of a mediator without credentials lets nobody in, whatever they send', async (context) => {
  const [site, north] = [await planSite(context), await mediatorOf('north')];
  await site.start(pass('/esperanto', `${north.address}/ncsocks`));
  // The device sends the very headers with which it is admitted when it dials the port.
  await expect(connect({ id: 'van@north', mediators: [site.ws('/esperanto')] })).rejects.toMatchObject({
    code: 'permission_denied',
    message: expect.stringMatching(/admits nobody through a proxy.*--credentials or --insecure/),
  });
  expect(north.log()).toMatch(/turned away.*through a proxy/);
  expect(await countersOf(north)).toMatchObject({ handshakes: 0 });
});

test('each mistake in front of a mediator is named', async (context) => {
  const [site, north] = [await planSite(context), await mediatorOf('north', { insecure: true })];
  await site.start(
    `${pass('/right', north.address)} ${pass('/down', `127.0.0.1:${await freePort()}`)}
     location = /bare { proxy_pass http://${north.address}; } location = /page { return 200; } location / { return 404; }`,
  );
  const causes = {
    [site.wss('/right')]: 'NODE_EXTRA_CA_CERTS',
    [site.ws('/wrong')]: '404; check the path',
    [site.ws('/down')]: '502; no active mediator',
    [site.ws('/bare')]: '426; its proxy must pass on the headers Upgrade and Connection',
    [site.ws('/page')]: '200; check that the URL leads to a mediator',
    [`ws://127.0.0.1:${await freePort()}/`]: 'connection refused',
  };
  const tries = Object.entries(causes).map(([url, cause]) =>
    expect.poll(() => connect({ id: 'van@north', mediators: [url], timeout: 2_000 }).catch(String)).toContain(cause),
  );
  await Promise.all(tries);
  await expect.poll(north.log).toContain('A proxy has dropped the request for a WebSocket.');
});

test("a long keepalive shrinks to fit the proxy's idle timeout", async (context) => {
  const [site, north] = [await planSite(context), await mediatorOf('north', { insecure: true })];
  await site.start(pass('/esperanto', north.address, 'proxy_read_timeout 3s;'));
  const van = await connect({ id: 'van@north', mediators: [site.ws('/esperanto')], keepalive: 600_000 });
  onTestFinished(() => van.close());
  await expect.poll(() => countersOf(north)).toMatchObject({ handshakes: 3 });
  await sleep(7_000);
  expect([van.status.state, (await countersOf(north)).handshakes]).toEqual(['connected', 3]);
});

test("one client's wasted handshakes leave the other clients of a trusted proxy their share", async (context) => {
  const site = await planSite(context);
  const limits = { handshakesPerSecond: 200 };
  const north = await mediatorOf('north', { insecure: true, trustProxy: '127.0.0.1', limits });
  await site.start(pass('/esperanto', north.address, 'proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;'));
  const open = async (localAddress: string) => {
    const socket = new WebSocket(site.ws('/esperanto'), 'ncsocks.1', { localAddress });
    onTestFinished(() => socket.terminate());
    return once(socket, 'open').then(() => socket);
  };
  const [other, ...greedy] = await Promise.all([open('127.0.0.3'), ...upTo(80).map(() => open('127.0.0.2'))]);
  const isWelcomed = async (socket: WebSocket, id: number) => {
    socket.send(encodeHello(id + 1, Buffer.alloc(32, 9)));
    return (await once(socket, 'message'))[0][0] === 0xe2;
  };
  const answers = await Promise.all([...greedy, other].map(isWelcomed));
  expect([answers.includes(false), answers.at(-1)]).toEqual([true, true]);
});

test('a device leaves by the proxy in HTTPS_PROXY, which alone knows the name', async (context) => {
  const [site, realm] = [await trustedSite(context), await testRealm()];
  const north = await mediatorOf('north', { credentials: await realm.mediator('north') });
  await site.start(pass('/esperanto', north.address));
  const proxy = await connectProxy(site.port);
  vi.stubEnv('HTTPS_PROXY', `http://van:p%40ss@${proxy.address}`);
  const hub = await startPuppet({ credentials: await realm.device('hub@north'), mediators: [north.address] });
  const mediators = ['wss://fleet.test/esperanto'];
  const van = await startPuppet({ credentials: await realm.device('van@north'), mediators });
  expect(await van.ask('hub@north', 1, 3)).toEqual([2, 4, 6]);
  expect([hub.started, proxy.asked]).toEqual([[1, 2, 3], ['fleet.test:443']]);
});

test('the shell tools obey HTTPS_PROXY and NO_PROXY, and say what a proxy answered', async (context) => {
  const [site, north] = [await trustedSite(context), await mediatorOf('north', { insecure: true })];
  await site.start(pass('/esperanto', north.address));
  const proxy = await connectProxy(site.port);
  const url = 'wss://fleet.test/esperanto';

  vi.stubEnv('HTTPS_PROXY', `van:p%40ss@${proxy.address}`);
  expect(await publishTo(url)).toMatchObject({ code: 0, stderr: '' });
  expect(await publishTo(site.wss('/esperanto'))).toMatchObject({ code: 0 });
  // This address leads to loopback without looking like it, and needs no name server.
  vi.stubEnv('NO_PROXY', '.example, 0.0.0.0');
  expect(await publishTo(site.wss('/esperanto', '0.0.0.0'))).toMatchObject({ code: 0 });
  expect(proxy.asked).toEqual(['fleet.test:443']);

  vi.stubEnv('HTTPS_PROXY', `http://van:hunter2@${proxy.address}`);
  let stderr;
  await expect.poll(async () => (stderr = await complaintOf(url))).toContain(`the proxy ${proxy.address} answered 407`);
  expect(stderr).not.toContain('hunter2');
  vi.stubEnv('HTTPS_PROXY', `socks5://${proxy.address}`);
  await expect.poll(() => complaintOf(url)).toContain('not an http:// or https:// URL');
  vi.stubEnv('HTTPS_PROXY', `http://127.0.0.1:${await freePort()}`);
  await expect.poll(() => complaintOf(url)).toMatch(/the proxy 127.0.0.1:\d+: connection refused/);
});

test.each([
  ['flags', ['--allow-origin', 'http://localhost:1', '--allow-origin', 'http://localhost:2'], ''],
  ['a variable', [], 'http://localhost:1, http://localhost:2'],
])('the command takes origins from %s', async (_, flags, variable) => {
  const words = [COMMAND, 'mediator', '--domain', 'north', '--listen', '127.0.0.1:0', '--data', scratchFolder()];
  const north = startProgram('env', [
    `ESPERANTO_ALLOW_ORIGIN=${variable}`,
    process.execPath,
    ...words,
    '--json',
    ...flags,
  ]);
  const { address } = JSON.parse(await north.firstLine());
  const sockets = [1, 2, 3].map(
    (port) => new WebSocket(`ws://${address}`, 'ncsocks.1', { origin: `http://localhost:${port}` }),
  );
  const closes = sockets.map(
    async (socket) =>
      (
        await once(
          socket.on('open', () => socket.close(1000)),
          'close',
        )
      )[0],
  );
  expect(await Promise.all(closes)).toEqual([1000, 1000, 4001]);
});
