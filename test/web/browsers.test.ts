// The functions that are given to `evaluate` run in the page, where the package's exports are globals.
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { build } from 'esbuild';
import type { Page } from 'puppeteer-core';
import * as vite from 'vite';
import { describe, expect, onTestFinished, test } from 'vitest';
import { connect as connectOnNode } from '../../device/index.js';
import * as warehouse from '../../examples/warehouse/gen/warehouse.js';
import { start } from '../failover/site.js';
import { freePort, pass, planSite } from '../support/nginx.js';
import { testRealm } from '../support/realm.js';
import { scratchFolder } from '../support/scratch.js';
import { filesIn, inEachBrowser, lineTo, pageOf, project, serveHttp } from './site.js';

const HUB = 'hub@north/dispatch';
const numbers = (count: number) => Array.from({ length: count }, (_, index) => index + 1);
const countersOf = async (mediator) => (await mediator.get('/healthz'))[1].counters;

async function startHub(options: object) {
  const hub = await connectOnNode({ id: 'hub@north', ...options });
  onTestFinished(() => hub.close({ timeout: 0 }));
  const reports: number[] = [];
  const server = await hub.serve(warehouse.Dispatch, 'dispatch', {
    reserve({ sku, count }) {
      if (count === 0) throw new warehouse.OutOfStock({ sku });
      return { returnValue: sku.length, shelf: { x: count, y: 8 } };
    },
    report: ({ battery }) => void reports.push(battery),
  });
  return { hub, server, reports, tablet: hub.stub(warehouse.Dispatch, 'tablet@north/dispatch') };
}

async function fleetFor(origin: string) {
  const north = await start('north', { data: scratchFolder(), allowOrigin: origin });
  const line = await lineTo(north.address);
  const options = { id: 'tablet@north', mediators: [line.url] };
  return { origin, north, line, options, ...(await startHub({ mediators: [north.address] })) };
}

/** Makes the page the device `tablet`, which calls the hub and answers with `mark`. Resolves to how `connect` failed. */
const joinAs = (page: Page, options: object, mark = 1) =>
  page.evaluate(
    async (options, mark, hub) => {
      try {
        globalThis.tablet = await connect({ credentials: globalThis.credentials, ...options });
      } catch ({ code, message }) {
        return { code, message };
      }
      Object.assign(globalThis, { dispatch: tablet.stub(Dispatch, hub), heard: [] });
      await tablet.serve(Dispatch, 'dispatch', {
        reserve: () => ({ returnValue: mark, shelf: { x: 0, y: 0 } }),
        report: ({ battery }) => void heard.push(battery),
      });
    },
    options,
    mark,
    HUB,
  );
const statusOf = (page: Page) => page.evaluate(() => globalThis.tablet?.status);
const markOf = async (tablet) => (await tablet.reserve({ sku: '', count: 1 })).returnValue;
const report = (page: Page, values: number[], until: string) =>
  page.evaluate(
    (values, until) => Promise.all(values.map((battery) => dispatch.report({ battery }, { until }))),
    values,
    until,
  );

inEachBrowser(({ name, launch, files, open }) => {
  const scene = async () => fleetFor(await serveHttp(files));

  test('a page picks up its roll-out after a reload, and a retained call reaches it once', async () => {
    const { origin, options, hub, north } = await scene();
    const pickers = { groups: ['pickers'] };
    const away = await connectOnNode({ id: 'away@north', mediators: [north.address] });
    onTestFinished(() => away.close({ timeout: 0 }));
    for (const device of [hub, away])
      await device.serve(warehouse.Dispatch, 'arm', { reserve() {}, report() {} }, pickers);
    await away.moveOut();
    await hub.stub(warehouse.Dispatch, 'group:tablets').report({ battery: 7 }, { retain: true });
    const page = await open(origin);
    const start = async () => {
      await joinAs(page, { ...options, state: 'tablet' });
      await page.evaluate(async () => {
        const report = ({ battery }, { retained }) => void heard.push([battery, retained]);
        await tablet.serve(Dispatch, 'screen', { reserve() {}, report }, { groups: ['tablets'] });
      });
    };
    await start();
    await expect.poll(() => page.evaluate(() => heard)).toEqual([[7, true]]);
    await page.evaluate(async () => {
      const terms = { retain: true, key: 'v1', until: 'consumed' };
      await new Promise((resolve) => {
        const onProgress = ({ done }) => done.length > 0 && resolve();
        tablet
          .stub(Dispatch, 'group:pickers')
          .report({ battery: 1 }, { ...terms, onProgress })
          .catch(() => {});
      });
      await tablet.close({ timeout: 0 });
    });
    await page.reload();
    await start();
    await away.moveIn();
    expect(await page.evaluate(() => tablet.result('v1'))).toEqual({ done: ['away@north', 'hub@north'], failed: [] });
    expect(await page.evaluate(() => heard)).toEqual([]);
  });

  describe('bundled', () => {
    const device = `import { connect } from 'esperanto-broker'; import { Dispatch } from './gen/warehouse.js';
      export async function work(id, mediator) {
        const device = await connect({ id, mediators: [mediator], state: 'work' });
        const { shelf } = await device.stub(Dispatch, '${HUB}').reserve({ sku: 'bolt', count: 3 });
        await device.close();
        return shelf.x;
      }`;
    const sources = {
      'index.html': pageOf('page.js'),
      'device.js': device,
      'worker.js': `import { work } from './device.js';
        onmessage = async ({ data }) => postMessage(await work('worker@north', data).catch(String));`,
      'page.js': `import { work } from './device.js';
        globalThis.run = (mediator) => {
          const worker = new Worker(new URL('./worker.js', import.meta.url), { type: 'module' });
          worker.postMessage(mediator);
          return Promise.all([work('page@north', mediator), new Promise((done) => (worker.onmessage = ({ data }) => done(data)))]);
        };`,
    };
    const quietly = (root: string) => ({ root, configFile: false, logLevel: 'error' }) as const;
    const bundlers = {
      async esbuild(folder: string) {
        const entryPoints = ['page.js', 'worker.js', 'index.html'];
        const loader = { '.html': 'copy' };
        const { warnings } = await build({
          absWorkingDir: folder,
          entryPoints,
          loader,
          bundle: true,
          format: 'esm',
          outdir: 'out',
        });
        expect(warnings).toEqual([]);
        return serveHttp(filesIn(join(folder, 'out')));
      },
      async "Vite's build"(folder: string) {
        await vite.build(quietly(folder));
        return serveHttp(filesIn(join(folder, 'dist')));
      },
      async "Vite's dev server"(folder: string) {
        const address = { host: '127.0.0.1', port: await freePort() };
        const server = await (await vite.createServer({ ...quietly(folder), server: address })).listen();
        onTestFinished(() => server.close());
        return `http://${address.host}:${address.port}`;
      },
    };

    test.for(Object.keys(bundlers))('by %s, a page and a worker call a device on Node', async (bundler) => {
      const { origin, north } = await fleetFor(await bundlers[bundler](project(sources)));
      const page = await open(origin);
      expect(await page.evaluate((mediator) => run(mediator), north.address)).toEqual([3, 3]);
    });
  });

  test('a page has all four styles, declared exceptions, large arguments and the shared space', async () => {
    const { origin, options, hub, server, reports, tablet } = await scene();
    const page = await open(origin);
    await joinAs(page, options);
    const outcome = await page.evaluate(async (hub) => {
      const listener = { alarm: ({ level }) => void heard.push(level), locate: () => ({ at: { x: 1, y: 2 } }) };
      await tablet.listen(Dispatch, hub, listener);
      await dispatch.report({ battery: 0.5 }, { until: 'consumed' });
      await tablet.space.write({ to: 'space:north', params: { job: 7n } });
      const noise = Array.from({ length: 100_000 }, () => Math.random().toString(36).padEnd(8).slice(0, 8)).join('');
      const large = [noise, 'ĉiuĵaŭde 🚐'.repeat(40_000)].map((sku) => dispatch.reserve({ sku, count: 1 }));
      const refusal = await dispatch.reserve({ sku: 'gear', count: 0 }).catch((error) => error);
      return [
        refusal instanceof OutOfStock && refusal.sku,
        ...(await Promise.all(large)).map((got) => got.returnValue),
      ];
    }, HUB);
    expect([outcome, reports]).toEqual([['gear', 800_000, 440_000], [0.5]]);
    expect((await hub.space.take({ to: 'space:north' })).params).toEqual({ job: 7n });
    expect(await tablet.reserve({ sku: 'bolt '.repeat(100_000), count: 1 })).toMatchObject({ returnValue: 1 });
    await server.clients.alarm({ zone: 'A', level: 3 }, { until: 'consumed' });
    const answers = [];
    for await (const answer of server.clients.locate({ zone: 'A' })) answers.push(answer);
    expect(answers).toEqual([{ from: 'tablet@north', ok: true, value: { at: { x: 1, y: 2 } } }]);
    expect(await page.evaluate(() => heard)).toEqual([3]);
  });

  test('a page finds who serves an interface, itself included', async () => {
    const { origin, options } = await scene();
    const page = await open(origin);
    await joinAs(page, options);
    expect(await page.evaluate(() => tablet.findPeers(Dispatch))).toMatchObject({
      peers: [HUB, 'tablet@north/dispatch'].map((address) => ({ address, domain: 'north', online: true })),
      unreachableDomains: [],
    });
  });

  test('a page sends a File, and is told why it can send no path and receive nothing', async () => {
    const { origin, options, hub } = await scene();
    const received = [];
    await hub.receiveFiles('photos', { directory: scratchFolder() }, (file) => received.push(file));
    const page = await open(origin);
    await joinAs(page, { ...options, state: 'work' });
    const [sent, ...codes] = await page.evaluate(() => {
      const file = new File([Uint8Array.from({ length: 2_000_000 }, () => Math.random() * 256)], 'dent.jpg');
      const mistakes = [
        tablet.sendFile('hub@north/photos', 'dent.jpg'),
        tablet.receiveFiles('in', { directory: '.' }, () => {}),
      ];
      return Promise.all([
        tablet.sendFile('hub@north/photos', file),
        ...mistakes.map((tried) => tried.catch(({ code }) => code)),
      ]);
    });
    const sha256 = createHash('sha256').update(readFileSync(received[0].path)).digest('hex');
    expect(sent).toEqual({ name: 'dent.jpg', size: 2_000_000, sha256, delivered: true });
    expect(codes).toEqual(['invalid_argument', 'unimplemented']);
  });

  test("patterns are the mediator's to check, and a bad one keeps no page out", async () => {
    const { origin, options, hub, line } = await scene();
    await hub.subscribe('regex(van, "^v[0-9]+$") && load == 7', () => {});
    const page = await open(origin);
    await joinAs(page, options);
    const outcome = await page.evaluate(async () => {
      const subscription = await tablet.subscribe('regex(van, "^v[0-9]+$")', ({ attributes }) =>
        heard.push(attributes.van),
      );
      const tries = [tablet.subscribe('regex(van, "(")', () => {}), subscription.replace('regex(van, "(")')];
      const messages = await Promise.all(tries.map((tried) => tried.catch(({ message }) => message)));
      const { interest } = await tablet.quench(['load'], () => {});
      tablet.on('denied', ({ code }) => heard.push(code));
      return [...messages, interest.wants({ van: 'v1', load: 7 }), interest.values('load')];
    });
    const mistake = expect.stringContaining('is not a valid pattern');
    expect(outcome).toEqual([mistake, mistake, true, [7]]);

    line.cut();
    await expect.poll(() => statusOf(page)).toMatchObject({ state: 'offline' });
    await page.evaluate(async () => void (await tablet.subscribe('regex(van, "[")', () => {})));
    line.mend();
    await expect.poll(() => statusOf(page)).toMatchObject({ state: 'connected' });
    for (const van of ['bike', 'v12']) await hub.publish({ van });
    await expect.poll(() => page.evaluate(() => heard)).toEqual(['invalid_argument', 'v12']);
  });

  test('tabs can share one device in a SharedWorker', async () => {
    const worker = `import './out.js';
      let tablet;
      onconnect = ({ ports: [port] }) => {
        port.onmessage = async ({ data: { options, battery } }) => {
          const device = await (tablet ??= connect(options));
          port.postMessage(await device.stub(Dispatch, '${HUB}').report({ battery }, { until: 'consumed' }));
        };
      };`;
    const sendWorker = (response) => response.writeHead(200, { 'content-type': 'text/javascript' }).end(worker);
    const { origin, options, reports } = await fleetFor(
      await serveHttp((request, response) =>
        request.url === '/worker.js' ? sendWorker(response) : files(request, response),
      ),
    );
    for (const battery of [1, 2]) {
      await (
        await open(origin)
      ).evaluate(
        (order) => {
          const { port } = (globalThis.worker = new SharedWorker('worker.js', { type: 'module' }));
          port.postMessage(order);
          return new Promise((done) => (port.onmessage = () => done()));
        },
        { options: { ...options, state: 'work', takeover: 'fail' }, battery },
      );
    }
    expect(reports).toEqual([1, 2]);
  });

  test('a page from another origin is told which flag would admit it', async () => {
    const { north, options } = await scene();
    const elsewhere = await serveHttp(files);
    expect(await joinAs(await open(elsewhere), options)).toEqual({
      code: 'permission_denied',
      message: `The mediator at ${options.mediators[0]} does not admit pages from this origin. Start it with --allow-origin ${elsewhere}`,
    });
    expect(north.log()).toContain(elsewhere);
  });

  test('a page that is not secure is told why it can keep no state', async () => {
    const { origin, options } = await scene();
    const page = await open(origin.replace('127.0.0.1', 'fleet.test'));
    const message = expect.stringContaining('over HTTPS or from localhost');
    expect(await joinAs(page, { ...options, state: 'work' })).toEqual({ code: 'failed_precondition', message });
  });

  test('calls survive reloads, whether they were sent unanswered or queued offline, and run once and in order', async () => {
    const { origin, options, line, reports } = await scene();
    const page = await open(origin);
    const lasting = { ...options, state: 'work', wait: false };
    await joinAs(page, { ...lasting, wait: true });
    line.deafen();
    await report(page, [1, 2, 3], 'queued');
    await expect.poll(() => reports).toEqual([1, 2, 3]);
    line.cut();
    for (const values of [numbers(20).slice(3), numbers(40).slice(20)]) {
      await page.reload();
      await joinAs(page, lasting);
      await page.evaluate(() => void dispatch.reserve({ sku: 'bolt', count: 5 }, { key: 'order-1', timeout: 600_000 }));
      await report(page, values, 'queued');
    }
    await page.reload();
    await joinAs(page, lasting);
    expect(await page.evaluate(() => tablet.calls())).toMatchObject([{ key: 'order-1', state: 'pending' }]);
    line.mend();
    await expect.poll(() => reports).toEqual(numbers(40));

    await page.reload();
    await joinAs(page, lasting);
    const reserved = await page.evaluate(() => dispatch.reserve({ sku: 'bolt', count: 5 }, { key: 'order-1' }));
    await report(page, [41], 'consumed');
    expect([reserved.shelf.x, reports]).toEqual([5, numbers(41)]);
  });

  test('a queued call survives the browser being killed', async () => {
    const { origin, options, line, reports } = await scene();
    const profile = scratchFolder();
    async function session() {
      const browser = await launch(profile);
      // Puppeteer gives the browser a process group of its own.
      const exited = once(browser.process(), 'exit');
      const kill = () => (browser.connected && process.kill(-browser.process().pid, 'SIGKILL'), exited);
      onTestFinished(kill);
      const page = await browser.newPage();
      await page.goto(origin);
      await joinAs(page, { ...options, state: 'work', wait: false });
      return { page, kill };
    }
    line.cut();
    const first = await session();
    await report(first.page, [1, 2], 'queued');
    await first.kill();
    line.mend();
    await report((await session()).page, [3], 'consumed');
    expect(reports).toEqual([1, 2, 3]);
  });

  describe.for([{ state: undefined }, { state: 'work' }])('with state $state, a second tab', ({ state }) => {
    async function twoTabs(takeover: string) {
      const fleet = await scene();
      const options = { ...fleet.options, state, takeover };
      const first = await open(fleet.origin);
      await joinAs(first, options, 1);
      const second = await open(fleet.origin);
      return { ...fleet, options, first, second, joining: joinAs(second, options, 2) };
    }

    test('replaces the first', async () => {
      const { first, joining, tablet } = await twoTabs('replace');
      expect(await joining).toBeUndefined();
      await expect.poll(() => statusOf(first)).toMatchObject({ state: 'closed', reason: 'superseded' });
      expect(await markOf(tablet)).toBe(2);
    });

    test('waits until the first is closed', async () => {
      const { first, second, joining, tablet } = await twoTabs('wait');
      await sleep(2_500);
      expect([await markOf(tablet), await statusOf(second)]).toEqual([1, undefined]);
      await first.close();
      expect(await joining).toBeUndefined();
      expect(await markOf(tablet)).toBe(2);
    });

    test('fails, though a reload of the first does not', async () => {
      const { first, joining, tablet, options } = await twoTabs('fail');
      expect(await joining).toMatchObject({ code: 'already_exists' });
      expect(await markOf(tablet)).toBe(1);
      await first.reload();
      expect(await joinAs(first, options, 3)).toBeUndefined();
      expect(await markOf(tablet)).toBe(3);
    });
  });

  test('of devices that open one state at the same moment, the last goes on', async () => {
    const { origin, options } = await scene();
    const states = await (
      await open(origin)
    ).evaluate(
      async (options) => {
        const devices = await Promise.all([1, 2, 3, 4].map(() => connect(options).catch(() => undefined)));
        await devices[3].publish({ n: 1 });
        return devices.map((device) => device?.status.state ?? 'closed');
      },
      { ...options, state: 'work' },
    );
    expect(states).toEqual(['closed', 'closed', 'closed', 'connected']);
  });

  test("a tab takes over a hung one's queue, and that one can add nothing to it when it wakes", async () => {
    let release;
    const hanging = new Promise((resolve) => (release = resolve));
    const { origin, options, line, reports } = await fleetFor(
      await serveHttp((request, response) => (request.url === '/hang' ? release(response) : files(request, response))),
    );
    const [first, second] = [await open(origin), await open(origin)];
    const lasting = { ...options, state: 'work', wait: false };
    line.cut();
    // A tab that wakes may write before it hears that its lock is gone. This one never hears.
    await first.evaluate(() => {
      const request = navigator.locks.request.bind(navigator.locks);
      navigator.locks.request = (...given) => request(...given).catch(() => {});
    });
    await joinAs(first, lasting);
    await report(first, [1, 2], 'queued');
    const late = first.evaluate(() => {
      const request = new XMLHttpRequest();
      request.open('GET', '/hang', false);
      request.send();
      return dispatch.report({ battery: 99 }, { until: 'queued' }).catch(({ code }) => code);
    });
    const response = await hanging;
    await joinAs(second, lasting);
    await report(second, [3], 'queued');
    response.end();
    expect(await late).toMatch(/aborted|failed_precondition/);
    expect(await statusOf(first)).toMatchObject({ state: 'closed', reason: 'superseded' });

    await second.reload();
    line.mend();
    await joinAs(second, lasting);
    await report(second, [4], 'consumed');
    expect(reports).toEqual([1, 2, 3, 4]);
  });

  test('a device whose database is deleted says so, and the next starts anew', async () => {
    const { origin, options } = await scene();
    const page = await open(origin);
    await joinAs(page, { ...options, state: 'work' });
    await page.evaluate(
      () => new Promise((done) => (indexedDB.deleteDatabase('esperanto:tablet@north:work').onsuccess = () => done())),
    );
    await expect.poll(() => statusOf(page)).toMatchObject({ state: 'closed', reason: 'data_loss' });
    expect(await joinAs(page, { ...options, state: 'work' })).toBeUndefined();
  });

  test('a hidden tab stays connected, and comes back by itself after a break', async () => {
    const { origin, options, line, north, tablet } = await scene();
    const page = await open(origin);
    await joinAs(page, options);
    await open(`${origin}/other.html`);
    await expect.poll(() => page.evaluate(() => document.visibilityState)).toBe('hidden');
    await sleep(8_000);
    expect([await markOf(tablet), (await countersOf(north)).handshakes]).toEqual([1, 2]);
    line.cut();
    await expect.poll(() => statusOf(page)).toMatchObject({ state: 'offline' });
    line.mend();
    expect(await markOf(tablet)).toBe(1);
  });

  test('a page whose timers never ring works on, and dials when the browser says that it is online', async () => {
    const { origin, options, line, tablet, reports } = await scene();
    const page = await open(origin);
    await joinAs(page, options);
    await page.setOfflineMode(true);
    line.cut();
    await expect.poll(() => statusOf(page)).toMatchObject({ state: 'offline' });
    await page.evaluate(() => {
      for (let timer = setTimeout(() => {}); timer > 0; timer--) clearTimeout(timer);
      globalThis.setTimeout = () => 0;
    });
    await report(page, [1], 'queued');
    line.mend();
    await page.setOfflineMode(false);
    expect(await markOf(tablet)).toBe(1);
    await expect.poll(() => reports).toEqual([1]);
  });

  test('a frozen tab is given up by its mediator, and gets what waited once it thaws', async ({ skip }) => {
    if (name !== 'Chromium') skip('Only Chromium freezes tabs.');
    const { origin, options, north, tablet } = await scene();
    const page = await open(origin);
    await joinAs(page, { ...options, state: 'work' });
    const browser = await page.createCDPSession();
    await browser.send('Page.setWebLifecycleState', { state: 'frozen' });
    for (const battery of numbers(5)) await tablet.report({ battery });
    await expect.poll(() => countersOf(north)).toMatchObject({ devices: 1 });
    await browser.send('Page.setWebLifecycleState', { state: 'active' });
    await tablet.report({ battery: 6 }, { until: 'consumed' });
    expect(await page.evaluate(() => heard)).toEqual(numbers(6));
  });

  test('time for which the machine slept counts against timeouts and leases', async () => {
    const { origin, options, north, tablet, reports } = await scene();
    const page = await open(origin);
    await joinAs(page, options);
    const code = await page.evaluate(async () => {
      const unanswered = tablet
        .stub(Dispatch, 'nobody@north/dispatch')
        .reserve({ sku: '', count: 1 }, { timeout: 600_000 });
      await dispatch.report({ battery: 1 }, { until: 'consumed' });
      // To a page, an hour's sleep is a date that has moved on while its own clock has not.
      const { now } = Date;
      Date.now = () => now() + 3_600_000;
      return unanswered.catch(({ code }) => code);
    });
    expect(code).toBe('deadline_exceeded');
    await report(page, [2], 'consumed');
    expect([await markOf(tablet), reports, (await countersOf(north)).handshakes]).toEqual([1, [1, 2], 3]);
  });

  test('a page that falls asleep while an acknowledgement is on its way goes on when it wakes', async () => {
    const { origin, options, reports } = await scene();
    const page = await open(origin);
    await joinAs(page, options);
    await page.evaluate(() => {
      const [{ now }, { get }] = [Date, Object.getOwnPropertyDescriptor(MessageEvent.prototype, 'data')];
      Object.defineProperty(MessageEvent.prototype, 'data', {
        get() {
          Date.now = () => now() + 3_600_000;
          return get.call(this);
        },
      });
    });
    for (const battery of [1, 2]) await report(page, [battery], 'consumed');
    expect(reports).toEqual([1, 2]);
  });

  test('a page comes back from the back-forward cache as the same process', async ({ skip }) => {
    if (name !== 'Chromium') skip('Firefox loads a page anew if it had a WebSocket.');
    const { origin, options, north, tablet } = await scene();
    const page = await open(origin);
    await joinAs(page, { ...options, state: 'work' }, 7);
    await page.goto(`${origin}/other.html`);
    await expect.poll(() => countersOf(north)).toMatchObject({ devices: 1 });
    const waiting = markOf(tablet);
    await page.evaluate(() => history.back());
    expect(await waiting).toBe(7);
  });

  test('a page that was left holds neither its id nor its state against the next', async () => {
    const { origin, options, tablet } = await scene();
    const page = await open(origin);
    const alone = { ...options, state: 'work', takeover: 'fail' };
    await joinAs(page, alone, 1);
    await page.goto(`${origin}/index.html`);
    expect([await joinAs(page, alone, 2), await markOf(tablet)]).toEqual([undefined, 2]);
  });

  test("what does not fit the site's storage fails, and later calls go on", async ({ skip }) => {
    if (name !== 'Chromium') skip('Only Chromium lets a test set the quota.');
    const { origin, options, reports } = await scene();
    const page = await open(origin);
    const browser = await page.createCDPSession();
    await browser.send('Storage.overrideQuotaForOrigin', { origin, quotaSize: 200_000 });
    await joinAs(page, { ...options, state: 'work' });
    const code = await page.evaluate(() => {
      const photo = Uint8Array.from({ length: 900_000 }, () => Math.random() * 256);
      return tablet.publish({ photo }, { until: 'queued' }).catch(({ code }) => code);
    });
    expect(code).toBe('resource_exhausted');
    await expect.poll(() => report(page, [1], 'consumed').then(() => reports)).toEqual([1]);
  });

  test('in a realm behind nginx, a page renews its credentials and follows a drain without losing a call', async (context) => {
    const [site, realm] = [await planSite(context), await testRealm()];
    const keys = new Set<string>();
    const backEnd = await serveHttp(async (request, response) => {
      if (request.method === 'GET') return files(request, response);
      const publicKey = await text(request);
      keys.add(publicKey);
      response.end(await realm.issue({ device: 'tablet@north', publicKey, valid: 6_000 }));
    });
    const behind = async (domain: string, options = {}) => {
      const web = { advertiseUrl: site.wss(`/${domain}`), allowOrigin: site.origin };
      return start(domain, { data: scratchFolder(), credentials: await realm.mediator(domain), ...web, ...options });
    };
    const north = await behind('north');
    const south = await behind('south', { join: north.federation });
    await site.start(
      `${pass('/north', north.address)} ${pass('/south', south.address)} location / { proxy_pass ${backEnd}; }`,
    );
    const { reports, tablet } = await startHub({
      credentials: await realm.device('hub@north'),
      mediators: [south.address],
    });

    const page = await open(site.origin);
    await page.evaluate(() => {
      globalThis.credentials = async ({ publicKey, signal }) =>
        (await fetch('/', { method: 'POST', body: publicKey, signal })).text();
    });
    expect(await joinAs(page, { mediators: [site.wss('/north')], state: 'work' })).toBeUndefined();
    let sent = 0;
    async function callUntil(isDone: () => boolean) {
      while (!isDone())
        await Promise.all([report(page, [++sent], 'stored'), tablet.report({ battery: sent }), sleep(20)]);
    }
    await callUntil(() => keys.size >= 3);
    let drained;
    void north.drain().then(({ state }) => (drained = state));
    await callUntil(() => drained !== undefined && keys.size >= 5);
    expect([drained, await statusOf(page)]).toMatchObject(['drained', { state: 'connected', domain: 'south' }]);
    await expect.poll(async () => [reports, await page.evaluate(() => heard)]).toEqual([numbers(sent), numbers(sent)]);
  });
});
