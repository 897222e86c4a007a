import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { Command } from 'commander';
import { afterAll, afterEach, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { SimProgress } from '../../tools/cli/sim-progress.js';
import { addSimCommand } from '../../tools/cli/sim.js';
import { Checker } from '../../tools/sim/check/checker.js';
import { renderReport } from '../../tools/sim/report/html.js';
import { REPORT_LIMITS } from '../../tools/sim/report/data.js';
import { Recorder } from '../../tools/sim/report/recorder.js';
import { parseScenario } from '../../tools/sim/scenario/load.js';
import { runVirtual } from '../../tools/sim/virtual/run-virtual.js';
import { StreamOrder } from '../../shared/protocol/intake.js';
import { BROWSER_OBSTACLE, launchBrowser } from '../support/browser.js';
import { scratchFolder } from '../support/scratch.js';

const MARKUP = '</script><img src=x onerror=alert(1)>';

/** The van is in a dead spot from 2 s to 5 s, and comes out of it in another domain. */
const ROAMING = `
duration: 8s
domains: [depot, north, south]
devices:
  - office@depot
  - clerk@depot
  - { id: van@north, moves: { at: 2s, to: south, gap: 3s } }
workload:
  - { style: reqres, from: office@depot, to: van@north, rate: 1/s }
  - { style: oneway, from: van@north, to: office@depot, rate: 2/s }
  - { style: solres, from: clerk@depot, to: [office@depot, van@north], rate: 1/2s }
`;

afterEach(() => {
  process.exitCode = undefined;
  vi.restoreAllMocks();
  vi.useRealTimers();
});

async function record(scenario: string) {
  const plan = parseScenario(scenario, 'scenario.yaml');
  const recorder = new Recorder(plan);
  const { watcher, onBreach } = recorder;
  const verdict = await runVirtual(plan, { watcher, onBreach, onObservation: (seen) => recorder.observe(seen) });
  return { plan, verdict, report: recorder.report('scenario.yaml', verdict) };
}

/** Runs the command on a scenario, beside which `files` lie. */
async function sim(scenario: string, flags: string[] = [], files = {}, name = 'scenario.yaml') {
  const folder = scratchFolder();
  for (const [file, text] of Object.entries({ ...files, [name]: scenario })) writeFileSync(join(folder, file), text);
  const stdout = vi.spyOn(process.stdout, 'write').mockReturnValue(true);
  vi.spyOn(process.stderr, 'write').mockReturnValue(true);
  const program = new Command();
  addSimCommand(program);
  const path = join(folder, 'report.html');
  await program.parseAsync(['sim', join(folder, name), '--json', '--report', path, ...flags], { from: 'user' });
  return { path, verdict: JSON.parse(String(stdout.mock.calls[0][0])) };
}

const hopsOf = ({ steps }) =>
  steps
    .filter(({ kind }) => kind === 'call' || kind === 'reply' || kind === 'disk')
    .map((step) => (step.kind === 'disk' ? `${step.at} ${step.label}` : `${step.from} ${step.label} to ${step.to}`));

describe('a recorded run', () => {
  let run;
  beforeAll(async () => void (run = await record(ROAMING)));
  const callIn = (method: string, fromMs: number) =>
    run.report.calls.find((call) => call.method === method && call.sentAtMs > fromMs);

  test('is the same run as without a report', async () => {
    expect(run.verdict).toEqual(await runVirtual(run.plan));
  });

  test('shows a healthy call pass through both mediators, and touch no disk', () => {
    const [way] = callIn('reqres', 0).ways;
    expect(hopsOf(way)).toEqual([
      'office@depot sends to depot',
      'depot forwards to north',
      'north delivers to van@north',
      'van@north replies to north',
      'north forwards to depot',
      'depot delivers to office@depot',
    ]);
    const thereMs = way.steps.filter(({ kind }) => kind === 'call').reduce((sum, { tookMs }) => sum + tookMs, 0);
    expect(thereMs).toBeCloseTo(callIn('reqres', 0).latencyMs, 0);
  });

  test('shows a call wait at the old mediator, be sent again, and be handed over to the new one', () => {
    const call = callIn('reqres', 2_100);
    expect(call.marks).toEqual(['crossed']);
    const hops = hopsOf(call.ways[0]);
    expect(hops.slice(0, 3)).toEqual(['office@depot sends to depot', 'depot forwards to north', 'north stores it']);
    expect(hops).toContain('north hands over to south');
    expect(hops).toContain('south delivers to van@north');
    expect(hops.slice(-2)).toEqual(['south forwards to depot', 'depot delivers to office@depot']);
  });

  test('keeps apart the ways of a call to many, with the slowest first', () => {
    const [far, near] = callIn('solres', 2_100).ways;
    expect(hopsOf(far)).toContain('north hands over to south');
    expect(hopsOf(near)).toEqual([
      'clerk@depot sends to depot',
      'depot delivers to office@depot',
      'office@depot replies to depot',
      'depot delivers to clerk@depot',
    ]);
  });

  test('measures the backlog that the dead spot causes, in the outbox and at the mediator', () => {
    const { backlog, domains } = run.report;
    const north = backlog.mediators[domains.indexOf('north')];
    const at = (ms: number) => Math.floor(ms / backlog.periodMs);
    const waiting = run.report.calls.filter(
      ({ sender, sentAtMs }) => sender !== 'van@north' && sentAtMs > 2_000 && sentAtMs < 4_950,
    );
    expect([north[at(1_900)], north[at(4_980)], north.at(-1)]).toEqual([0, waiting.length, 0]);
    expect(backlog.peak).toEqual({ device: 'van@north', tuples: expect.toSatisfy((tuples) => tuples >= 6) });
  });

  test("tells the device's way as it reported it", () => {
    const { connections, troubles } = run.report.tracks.find(({ device }) => device === 'van@north');
    expect(connections).toMatchObject([
      { domain: 'north', fromMs: 0, toMs: 2_000 },
      { domain: 'south', fromMs: expect.toSatisfy((ms) => ms > 5_000 && ms < 5_100) },
    ]);
    expect(troubles).toMatchObject([{ kind: 'gap', fromMs: 2_000, toMs: 5_000 }]);
  });
});

test('a transfer into an outage never arrives, and its resend does', async () => {
  const { report } = await record(`
duration: 3s
domains: north
devices: [a@north, b@north]
outages: { mediator: north, at: 1s, for: 1s }
workload: { style: oneway, from: a@north, to: b@north, rate: 100/s, at: 1005ms, for: 10ms }
`);
  expect(report.calls[0].ways[0].steps.filter(({ from }) => from === 'a@north')).toMatchObject([
    { label: 'sends', to: 'north', tookMs: null },
    { label: 'sends again', to: 'north', tookMs: expect.any(Number) },
  ]);
});

test('of very many calls a report keeps few, and among them the slowest and the one that ran twice', () => {
  const plan = parseScenario(
    'duration: 24s\ndomains: d\ndevices: [a@d, b@d]\nworkload: { style: oneway, from: a@d, to: b@d, rate: 1000/s }',
    'many.yaml',
  );
  const recorder = new Recorder(plan);
  const checker = new Checker(plan, recorder.onBreach);
  const see = (seen) => [checker, recorder].forEach((observer) => observer.observe(seen));
  for (let n = 0; n < 24_000; n++) {
    const call = { flow: 0, n, order: n, checksum: 0 };
    const start = { ...call, kind: 'started', device: 'b@d', from: 'a@d', atMs: n + (n === 777 ? 9 : 1) };
    see({ ...call, kind: 'sent', device: 'a@d', atMs: n });
    for (let times = n === 1_234 ? 2 : 1; times > 0; times--) see(start);
    see({ ...call, kind: 'ended', device: 'a@d', atMs: n + 2, ending: { ok: true } });
  }
  const { calls, workloads } = recorder.report('many.yaml', checker.verdict(50_000, 2));
  expect(calls).toHaveLength(REPORT_LIMITS.calls);
  expect(calls.filter(({ latencyMs }) => latencyMs === 9)).toMatchObject([{ n: 777 }]);
  expect(calls.filter(({ marks }) => marks.includes('broke'))).toMatchObject([{ n: 1_234 }]);
  expect(calls.filter(({ n }) => n >= 12_000).length / calls.length).toBeCloseTo(0.5, 1);
  expect(workloads).toMatchObject([{ sent: 24_000, toHandler: { median: 1, max: 9 } }]);
});

test('a path that cannot take the report is refused before the run, and nothing is overwritten', async () => {
  const folder = scratchFolder();
  mkdirSync(join(folder, 'folder.html'));
  writeFileSync(join(folder, 'mine.yaml'), 'mine');
  const observe = vi.spyOn(Checker.prototype, 'observe');
  for (const [name, cause] of [
    ['missing/report.html', 'there is no folder'],
    ['mine.yaml/report.html', 'there is no folder'],
    ['folder.html', 'is a folder'],
    ['mine.yaml', 'does not end in .html'],
    [`${'x'.repeat(300)}.html`, 'cannot be written'],
  ]) {
    await expect(sim(ROAMING, ['--report', join(folder, name)])).rejects.toMatchObject({
      code: 'invalid_argument',
      message: expect.stringContaining(cause),
    });
  }
  expect(observe).not.toHaveBeenCalled();
  expect(readFileSync(join(folder, 'mine.yaml'), 'utf8')).toBe('mine');
  expect(existsSync(join(folder, 'missing'))).toBe(false);
});

test('a long run tells how far it has come, and leaves a clean terminal', () => {
  vi.useFakeTimers();
  const write = vi.fn();
  const progress = new SimProgress(parseScenario(ROAMING, 'roaming.yaml'), { write, isTTY: true });
  progress.observe({ kind: 'sent', atMs: 2_000 });
  vi.advanceTimersByTime(1_900);
  expect(write).not.toHaveBeenCalled();
  vi.advanceTimersByTime(200);
  progress.stop();
  vi.advanceTimersByTime(10_000);
  expect(write.mock.calls.flat()).toEqual(['\rSimulating: 25%, 1 call made\x1b[K', '\r\x1b[K']);
});

describe.skipIf(BROWSER_OBSTACLE)('in a browser', () => {
  let browser;
  beforeAll(async () => void (browser = await launchBrowser()));
  afterAll(() => browser?.close());

  /** The test fails if the page complains, or asks for anything but itself. */
  async function open(path: string, width = 1_200) {
    const page = await browser.newPage({ viewport: { width, height: 900 } });
    const url = pathToFileURL(path).href;
    const mishaps: string[] = [];
    page.on('console', (message) => mishaps.push(message.text()));
    page.on('pageerror', (error) => mishaps.push(error.message));
    page.on('request', (request) => request.url() !== url && mishaps.push(request.url()));
    onTestFinished(async () => {
      await page.close();
      expect(mishaps).toEqual([]);
    });
    await page.goto(url);
    await page.waitForSelector('.sequence');
    return page;
  }

  test('a broken promise heads the page, and leads to the call that broke it, also on a phone', async () => {
    const { offer } = StreamOrder.prototype;
    vi.spyOn(StreamOrder.prototype, 'offer').mockImplementation(function (item) {
      const { route, seq } = item.tuple;
      offer.call(this, item);
      if (route.method !== 'tell' || seq !== 2) return;
      this.restore(route.streamKey, { mark: 1, open: [], unhandled: [], expiresAtMs: item.expiresAtMs });
      offer.call(this, item);
    });
    const { path, verdict } = await sim(ROAMING);
    expect([process.exitCode, verdict.counts.repeated]).toEqual([1, 1]);
    const page = await open(path, 360);
    expect(await page.innerText('h1')).toBe('1 promise broke');
    expect(await page.innerText('.broken')).toMatch(/Once\s+Broken.*1 repeated/s);
    expect(await page.innerText('.story')).toMatch(/oneway #1.*Broke a promise.*and again at/s);
    expect((await page.textContent('.sequence')).match(/handler starts/g)).toHaveLength(2);
    expect(await page.locator('.series').count()).toBe(8);
    expect(await page.evaluate('document.documentElement.scrollWidth')).toBe(360);

    await page.fill('[aria-label="Find a call"]', 'REQRES #3');
    expect(await page.textContent('.sequence')).toContain('hands over');
    await page.fill('[aria-label="Find a device"]', 'van');
    expect(await page.locator('.names div').allInnerTexts()).toEqual(['van@north']);
  });

  test("an app's calls, its areas and the expectations appear, and markup in names and errors stays text", async () => {
    const app = `
import { defineInterface, EsperantoError, wire } from 'esperanto-broker';
const markup = ${JSON.stringify(MARKUP)};
const Door = defineInterface('Door', { unlock: { kind: 'reqres', in: {}, returns: wire.long } });
export default async (device, { sleep }) => {
  await device.serve(Door, 'door', { unlock() { throw new EsperantoError('aborted', markup); } });
  await sleep(100);
  await device.stub(Door, device.id + '/door').unlock({}).catch(() => {});
};`;
    const scenario = `
duration: 1s
domains: north
areas: [{ name: hall, domain: north }, { name: tunnel }]
devices: { id: a@north, app: app.mjs, in: hall, moves: [{ at: 400ms, to: tunnel }, { at: 700ms, to: hall }] }
expect: [{ method: unlock, latency: 1s }, { method: unlock, latency: 1ms }]
`;
    const name = '<img src=x onerror=alert(1)>&amp;.yaml';
    const page = await open((await sim(scenario, [], { 'app.mjs': app }, name)).path);
    expect(await page.innerText('h1')).toBe('Every promise held, but 1 expectation was missed');
    expect(await page.locator('.expectations .badge').allInnerTexts()).toEqual(['Met', 'Missed']);
    expect(await page.locator('.track span').allInnerTexts()).toEqual(['hall', 'hall', 'tunnel']);
    expect(await page.locator('.track .outage').count()).toBe(0);
    expect(await page.title()).toContain(name);
    expect(await page.innerText('.lead')).toContain(name);
    expect(await page.innerText('tbody')).toMatch(/unlock\s+a@north → a@north\/door\s+1\s+1\s+1/);
    expect(await page.innerText('.story')).toContain(MARKUP);
    expect(await page.textContent('.sequence')).toMatch(/sends.*delivers.*handler starts.*replies.*fails/);
    expect(await page.locator('img').count()).toBe(0);
  });

  test('markup in any text of a report stays text, and the policy stops a script that is slipped in', async () => {
    const { report } = await record(ROAMING.replace('8s', '3s'));
    const marked = JSON.parse(JSON.stringify(report).replace(/van|north|reqres/g, MARKUP));
    const path = join(scratchFolder(), 'report.html');
    writeFileSync(path, await renderReport({ ...marked, scenario: `</title>${MARKUP}` }, `</noscript>${MARKUP}`));
    const page = await open(path);
    expect(await page.textContent('.names')).toContain(`${MARKUP}@${MARKUP}`);
    expect(await page.locator('img').count()).toBe(0);
    page.removeAllListeners('console');
    await expect(page.addScriptTag({ content: 'document.title = "ran"' })).rejects.toThrow(/Content Security Policy/);
  });

  test('a live run has a report too, which says what it lacks', async () => {
    const scenario =
      'duration: 300ms\ndomains: d\ndevices: a@d\nworkload: { style: reqres, from: a@d, to: a@d, rate: 20/s }';
    const page = await open((await sim(scenario, ['--live'])).path);
    const text = await page.innerText('main');
    expect(text).toMatch(/Every promise held.*real time.*does not measure the backlog.*does not record hops/s);
    expect(text).toContain('This page holds all 6 calls');
  });
});
