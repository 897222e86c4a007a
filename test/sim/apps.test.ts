import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { Checker } from '../../tools/sim/check/checker.js';
import { loadScenario } from '../../tools/sim/scenario/load.js';
import { runVirtual } from '../../tools/sim/virtual/run-virtual.js';
import { esperanto } from '../support/processes.js';
import { scratchFolder } from '../support/scratch.js';

const SHOP = `
import { defineInterface, wire } from 'esperanto-broker';
const n = { n: wire.long };
export const Shop = defineInterface('Shop', {
  buy: { kind: 'reqres', in: n, returns: wire.long },
  note: { kind: 'oneway', in: n },
  sale: { kind: 'notify', in: n },
  count: { kind: 'solres', in: n, returns: wire.long },
});`;

const HUB = `
import { Shop } from './shop.mjs';
export default async (device, { sleep, signal, settings }) => {
  const { clients } = await device.serve(Shop, 'shop', { buy: async ({ n }) => (await sleep(5), n), note() {} });
  await device.subscribe('n > 1', () => {});
  for (let n = 0; (await sleep(settings.every), !signal.aborted); n++) {
    await clients.sale({ n });
    for await (const answer of clients.count({ n })) if (!answer.ok) throw answer.error;
  }
};`;

const ROBOT = `
import { EsperantoError } from 'esperanto-broker';
import { Shop } from './shop.mjs';
export default async (device, { sleep, signal, settings, random, log }) => {
  await device.listen(Shop, 'hub@north/shop', { sale() {}, count: () => 1 });
  const shop = device.stub(Shop, 'hub@north/shop');
  const coded = await shop.buy({ n: 'x' }).catch((error) => error instanceof EsperantoError);
  log(JSON.stringify({ ...settings, coded }));
  for (let n = 0; !signal.aborted; n++) {
    await Promise.all([shop.buy({ n }), shop.note({ n }), device.publish({ n })]);
    await sleep(settings.every * (0.5 + random()));
  }
};`;

function project(scenario: string, modules: Record<string, string>) {
  const folder = scratchFolder();
  for (const [name, text] of Object.entries({ 'shop.mjs': SHOP, 'scenario.yaml': scenario, ...modules })) {
    writeFileSync(join(folder, name), text);
  }
  return join(folder, 'scenario.yaml');
}

const fleet = (duration: string, every: number, more = '') =>
  project(
    `duration: ${duration}
domains: [north, south]
devices:
  - { id: hub@north, app: ./hub.mjs, settings: { every: ${every} } }
  - { id: robot@south, count: 2, app: .\\robot.mjs, settings: { every: ${every}, zone: "7", fast: true }, roam: { every: ${every * 5}ms } }
${more}`,
    { 'hub.mjs': HUB, 'robot.mjs': ROBOT },
  );

const alone = (body: string, more = '') =>
  project(`{ duration: 1m, domains: north, devices: { id: a@north, app: a.mjs }, ${more} }`, {
    'a.mjs': `import { Shop } from './shop.mjs';\n${body}`,
  });

const run = async (file: string, options = {}) => runVirtual(await loadScenario(file), { onLog() {}, ...options });

test('apps call in every style through an outage, and the same seed gives the same run', async () => {
  const file = fleet('1m', 2000, 'outages: { mediator: south, at: 20s, for: 5s }');
  const [methods, logged] = [new Set(), new Set()];
  const verdict = await run(file, {
    onObservation: (seen) => seen.kind === 'flow' && methods.add(seen.calls.app.method),
    onLog: ({ text }) => logged.add(text),
  });
  expect(verdict).toMatchObject({ ok: true, counts: { failed: 0, undeliverable: 0 } });
  expect(verdict.counts.ran).toBeGreaterThan(200);
  expect([...methods].sort()).toEqual(['buy', 'count', 'note', 'publish', 'sale']);
  expect([...logged]).toEqual(['{"every":2000,"zone":"7","fast":true,"coded":true}']);
  expect((await run(file)).digest).toBe(verdict.digest);
});

test('a call that an app gives back is no repeat, and those that wait behind it are not lost', async () => {
  const verdict = await run(
    alone(`export default async (device, { sleep, signal }) => {
      const note = ({ n }, call) => void ((n === 5 || !call.redelivered) && call.retryAfter(500));
      await device.serve(Shop, 'shop', { buy() {}, note }, { concurrency: 1 });
      for (let n = 0; !signal.aborted; n++, await sleep(1000)) await device.stub(Shop, 'a@north/shop').note({ n });
    };`),
  );
  expect(verdict).toMatchObject({ ok: true, counts: { ran: 6, repeated: 0, lost: 0 } });
});

test("the checker notices an app's call or event that is lost or repeated", async () => {
  const plan = await loadScenario(fleet('1m', 2000));
  const trace = [];
  await runVirtual(plan, { onLog() {}, onObservation: (seen) => trace.push(seen) });
  const judge = (observations) => {
    const checker = new Checker(plan);
    for (const seen of observations) checker.observe(seen);
    return checker.verdict(120_000, 2).counts;
  };
  for (const method of ['buy', 'note', 'sale', 'count', 'publish']) {
    const flows = trace.filter(({ calls }) => calls?.app.method === method).map(({ flow }) => flow);
    const start = trace.find(({ kind, flow, atMs }) => kind === 'started' && flows.includes(flow) && atMs > 25_000);
    const isLast = ({ kind, flow, n }) => flow === start.flow && n >= start.n && ['started', 'answered'].includes(kind);
    expect(judge(trace.filter((seen) => !isLast(seen))).lost, method).toBeGreaterThan(0);
    expect(judge([...trace, start]).repeated, method).toBe(1);
  }
});

test('what an app cancels, leaves unserved, queues behind a slow handler or misses while away is not lost', async () => {
  const file = alone(`export default async (device, { sleep }) => {
    await device.serve(Shop, 'slow', { buy: () => 1, note: () => sleep(100_000) }, { concurrency: 1 });
    const [slow, nobody] = ['slow', 'nobody'].map((peer) => device.stub(Shop, 'a@north/' + peer));
    await Promise.all([slow.note({ n: 1 }), slow.note({ n: 2 }, { lease: 40_000 })]);
    await nobody.buy({ n: 1 }, { timeout: 20_000 }).catch(() => {});
    await device.serve(Shop, 'quick', { buy: () => 1, note() {} });
    await device.moveOut();
    const [quick, stop] = [device.stub(Shop, 'a@north/quick'), new AbortController()];
    const calls = [quick.buy({ n: 1 }), quick.buy({ n: 2 }, { signal: stop.signal, timeout: 600_000 })];
    stop.abort();
    await Promise.allSettled(calls);
    await device.moveIn();
  };`);
  expect(await run(file)).toMatchObject({ ok: true, counts: { sent: 5, ran: 1, undeliverable: 4, failed: 3 } });
});

test.each([
  ['export const app = () => {};', /a\.mjs has no function as its default export/],
  ["import './gen/missing.js';", /a\.mjs cannot be loaded: .*missing\.js.*esperanto compile/],
  [
    "export default async (_, { sleep }) => { await sleep(2000); throw new Error('flat'); };",
    /a@north threw after 2s: flat \(a\.mjs:2\)/,
  ],
  [
    'export default () => new Promise((resolve) => setTimeout(resolve, 9e6));',
    /setTimeout at a\.mjs:2.*context\.sleep/,
  ],
  [
    "import { setTimeout } from 'node:timers/promises'; export default () => setTimeout(9e6);",
    /setTimeout at a\.mjs:2/,
  ],
  ['export default async (_, { sleep }) => { for (;;) await sleep(1000); };', /goes on after the run has ended/],
  ['export default () => new Promise(() => {});', /a@north has not returned/],
])('the app %s is told what is wrong', async (body, message) => {
  await expect(run(alone(body))).rejects.toThrow(message);
});

test('a missing module is named with its line', async () => {
  const file = project('duration: 1s\ndomains: north\ndevices:\n  - id: a@north\n    app: ./gone.js', {});
  await expect(loadScenario(file)).rejects.toThrow(
    /scenario\.yaml:5: devices\[0\]\.app names "\.\/gone\.js", but there is no file/,
  );
});

test('a failure that an app ignores ends the command with one line', async () => {
  const file = alone("export default (device) => void device.stub(Shop, 'a@north/nobody').buy({ n: 1 });");
  const { code, stderr } = await esperanto('sim', file);
  expect(stderr).toMatch(/^error: An app left a failure unhandled: deadline_exceeded: Shop\.buy .*\n$/);
  expect(code).toBe(1);
});

test('an error that an app throws outside any promise ends the command with the run so far', async () => {
  const file = alone(
    "export default async (_, { sleep }) => { await sleep(2000); queueMicrotask(() => { throw new Error('flat'); }); };",
  );
  const { code, stdout, stderr } = await esperanto('sim', file, '--seed', '7');
  expect(stdout).toMatch(/seed 7\nSTOPPED after 2s/);
  expect(stderr).toMatch(/^error: An app left a failure unhandled: flat \(a\.mjs:2\).*\n$/);
  expect(code).toBe(1);
});

test('the same apps run live, from a folder where the package is not installed', async () => {
  const { code, stdout, stderr } = await esperanto('sim', fleet('1s', 100), '--live', '--json');
  expect(stderr).toMatch(/robot-1@south .*"coded":true/);
  expect(JSON.parse(stdout).counts.ran).toBeGreaterThan(3);
  expect(code).toBe(0);
});

const MEMBER = `
import { Shop } from './shop.mjs';
export default async (device, { sleep }) => {
  const slowly = async ({ n }) => (await sleep(900), n);
  await device.serve(Shop, 'shop', { buy: slowly, note: slowly }, { service: 'shop' });
  await device.subscribe('n > 1', () => {}, { service: 'audit' });
};`;

const CUSTOMER = `
import { Shop } from './shop.mjs';
export default async (device, { sleep, signal }) => {
  const [shop, own] = [device.stub(Shop, 'service:shop'), device.stub(Shop, 'one@north/shop')];
  for (let n = 0; (await sleep(500), !signal.aborted); n++) {
    const calls = [shop.buy({ n }), shop.note({ n }, { affinity: null, lease: 40_000 }), device.publish({ n })];
    void Promise.allSettled([...calls, own.note({ n })]);
  }
};`;

const replicated = (more = '') =>
  project(
    `duration: 1m
domains: [north, south]
devices:
  - { id: one@north, app: member.mjs }
  - { id: two@north, app: member.mjs }
  - { id: van@south, app: customer.mjs }
${more}`,
    { 'member.mjs': MEMBER, 'customer.mjs': CUSTOMER },
  );

async function traceOf(file: string) {
  const [plan, trace] = [await loadScenario(file), []];
  const verdict = await runVirtual(plan, { onLog() {}, onObservation: (seen) => trace.push(seen) });
  const judge = (observations) => {
    const checker = new Checker(plan);
    for (const seen of observations) checker.observe(seen);
    return checker.verdict(Math.max(120_000, trace.at(-1).atMs), 0).counts;
  };
  return { verdict, trace, judge };
}

test("a service's call may start again at another member, but only marked", async () => {
  const { verdict, trace, judge } = await traceOf(replicated('outages: { device: two@north, at: 20s, for: 30s }'));
  expect(verdict).toMatchObject({ ok: true });
  expect(trace.some(({ share, redelivered }) => share !== undefined && redelivered)).toBe(true);
  expect(judge(trace).repeated).toBe(0);
  expect(judge(trace.map((seen) => ({ ...seen, redelivered: false }))).repeated).toBeGreaterThan(0);
});

test("the checker notices a service's call or event that no member ran", async () => {
  const { verdict, trace, judge } = await traceOf(replicated());
  expect(verdict).toMatchObject({ ok: true, counts: { failed: 0, undeliverable: 0 } });
  for (const service of ['service:shop', 'service:audit']) {
    const start = trace.find(
      ({ kind, share, atMs }) => kind === 'started' && share?.service === service && atMs > 30_000,
    );
    expect([service, judge(trace.filter((seen) => seen !== start)).lost]).toEqual([service, 1]);
  }
});

test("a report draws a service's call from its caller to the member", async () => {
  const file = replicated('outages: { device: two@north, at: 20s, for: 30s }');
  const report = join(scratchFolder(), 'report.html');
  expect((await esperanto('sim', file, '--report', report)).code).toBe(0);
  const [, packed] = /id="data">([^<]+)/.exec(readFileSync(report, 'utf8'));
  expect(gunzipSync(Buffer.from(packed, 'base64')).toString()).toMatch(
    /"from":"north","to":"(one|two)@north","tookMs":0,"label":"assigns"/,
  );
});
