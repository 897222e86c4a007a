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

/** Each call, with what it shares with its series, its outcome in words, and its diagrams. */
const callsOf = (report) =>
  report.calls.map((call) => ({
    ...report.series[call.flow],
    ...call,
    ...call.story,
    outcome: report.outcomes[call.outcome],
  }));
const marked = (calls, mark: string) => calls.filter(({ marks }) => marks.includes(mark));

async function record(scenario: string) {
  const plan = parseScenario(scenario, 'scenario.yaml');
  const recorder = new Recorder(plan);
  const { watcher, onFinding } = recorder;
  const verdict = await runVirtual(plan, { watcher, onFinding, onObservation: (seen) => recorder.observe(seen) });
  const report = recorder.report('scenario.yaml', verdict);
  return { plan, verdict, report, calls: callsOf(report) };
}

/** Records a run of one-way calls that never took place. `fate` says how long each takes to start, or that it fails. */
function invent(scenario: string, fate, followed?: string) {
  const plan = parseScenario(scenario, 'many.yaml');
  const recorder = new Recorder(plan, followed);
  const checker = new Checker(plan, recorder.onFinding);
  const see = (seen) => [checker, recorder].forEach((observer) => observer.observe(seen));
  for (let n = 0; n < Math.max(...plan.flows.map(({ count }) => count)); n++) {
    for (const [flow, { sender, receivers, everyMs, count }] of plan.flows.entries()) {
      if (n >= count) continue;
      const { afterMs = 1, times = 1, fails = false } = fate(sender, n);
      const [call, atMs] = [{ flow, n, order: n, checksum: 0 }, n * everyMs];
      const ending = fails
        ? { ok: false, code: 'resource_exhausted', mayHaveRun: false, message: 'Full.', waived: true }
        : { ok: true };
      see({ ...call, kind: 'sent', device: sender, atMs });
      for (let left = fails ? 0 : times; left > 0; left--)
        see({ ...call, kind: 'started', device: receivers[0], from: sender, atMs: atMs + afterMs });
      see({ ...call, kind: 'ended', device: sender, atMs: atMs + 2, ending });
    }
  }
  return recorder.report('many.yaml', checker.verdict(plan.durationMs + 60_000, 2));
}

async function pageFile(report) {
  const path = join(scratchFolder(), 'report.html');
  writeFileSync(path, await renderReport(report, ''));
  return path;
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
  const args = ['sim', join(folder, name), '--json', '--report', path, ...flags];
  const error = await program.parseAsync(args, { from: 'user' }).then(
    () => undefined,
    (thrown) => thrown,
  );
  if (stdout.mock.calls.length === 0) throw error;
  return { path, error, verdict: JSON.parse(String(stdout.mock.lastCall[0])) };
}

const hopsOf = ({ steps }) =>
  steps
    .filter(({ kind }) => kind === 'call' || kind === 'reply' || kind === 'disk')
    .map((step) => (step.kind === 'disk' ? `${step.at} ${step.label}` : `${step.from} ${step.label} to ${step.to}`));

describe('a recorded run', () => {
  let run;
  beforeAll(async () => void (run = await record(ROAMING)));
  const callIn = (method: string, fromMs: number) =>
    run.calls.find((call) => call.method === method && call.sentAtMs > fromMs);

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
    expect(thereMs).toBeCloseTo(callIn('reqres', 0).toHandlerMs, 0);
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
    const waiting = run.calls.filter(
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
  const { calls } = await record(`
duration: 3s
domains: north
devices: [a@north, b@north]
outages: { mediator: north, at: 1s, for: 1s }
workload: { style: oneway, from: a@north, to: b@north, rate: 100/s, at: 1005ms, for: 10ms }
`);
  expect(calls[0].ways[0].steps.filter(({ from }) => from === 'a@north')).toMatchObject([
    { label: 'sends', to: 'north', tookMs: null },
    { label: 'sends again', to: 'north', tookMs: expect.any(Number) },
  ]);
});

test('a call that only its lost receipt makes go again has crossed the handover', async () => {
  const { calls, report } = await record(`
duration: 4s
domains: [north, south]
devices: [office@north, { id: van@north, moves: { at: 2s, to: south } }]
faults: { kind: deaf, device: van@north, at: 1s, for: 1s }
workload: { style: oneway, from: van@north, to: office@north, rate: 5/s }
`);
  const resent = calls.filter(({ ways }) => hopsOf(ways[0]).includes('van@north sends again to south'));
  expect(resent.filter(({ toHandlerMs }) => toHandlerMs < 20).length).toBeGreaterThan(3);
  expect(marked(calls, 'crossed')).toEqual(expect.arrayContaining(resent));
  expect(marked(calls, 'crossed').filter(({ sentAtMs }) => sentAtMs < 900 || sentAtMs > 2_200)).toEqual([]);
  expect(report.totals.crossed).toBe(marked(calls, 'crossed').length);
});

/** The van is away from 2 s to 12 s, and what waits for it goes with the disk of its mediator. */
const WIPED = `
duration: 14s
domains: [north, south]
devices: [office@north, { id: van@south, moves: { at: 2s, to: south, gap: 10s } }]
outages: { mediator: south, at: 6s, for: 1s, by: wipe }
workload: { style: notify, from: office@north, to: van@south, rate: 1/s }
`;

test("a lost call's diagram shows the wipe that lost it, be that after the call or before it", async () => {
  const { calls, verdict, report } = await record(WIPED);
  const lost = marked(calls, 'broke');
  expect([verdict.counts.failed, report.totals.failures.undelivered]).toEqual([0, lost.length]);
  const stories = lost.map(({ ways }) => ways[0].steps.map(({ at, label }) => `${at}: ${label}`).join('\n'));
  expect(stories[0]).toMatch(/south: stores it.*south: disk wiped\n.*van@south: never starts: lost/s);
  for (const story of stories) expect(story).toContain('south: disk wiped');
});

describe('of very many calls', () => {
  const MANY = `
duration: 60s
domains: d
devices: [a@d, b@d, c@d, hub@d]
workload:
  - { style: oneway, from: a@d, to: hub@d, rate: 1000/s }
  - { style: oneway, from: [b@d, c@d], to: hub@d, rate: 50/s }
expect: { from: b@d, latency: 2ms }
`;
  let report, calls;
  beforeAll(() => {
    const fate = (sender, n) => {
      if (sender === 'a@d') return { afterMs: n === 777 ? 90 : 9, times: n === 1_234 ? 2 : 1, fails: n % 10 === 5 };
      return { afterMs: sender === 'b@d' && n % 100 === 50 ? 3 + n / 1_000 : 1 };
    };
    report = invent(MANY, fate, 'c@d');
    calls = callsOf(report);
  });

  test('a report lists every failure and an even sample of the rest, and counts what it left out', () => {
    expect(marked(calls, 'failed')).toHaveLength(6_000);
    expect(report.workloads[0]).toMatchObject({ sent: 60_000, failed: 6_000, toHandler: { median: 9, max: 90 } });
    expect(calls.length / (REPORT_LIMITS.calls + 6_000)).toBeCloseTo(1, 1);
    expect(calls.length + report.series.reduce((sum, { unlisted }) => sum + unlisted, 0)).toBe(66_000);
    expect(calls.filter(({ sentAtMs }) => sentAtMs >= 30_000).length / calls.length).toBeCloseTo(0.5, 1);
  });

  test('it draws few, and among them the slowest, the one that ran twice, and all of the followed device', () => {
    const drawn = calls.filter(({ story }) => story !== undefined);
    expect(drawn.length).toBeLessThan(REPORT_LIMITS.stories + REPORT_LIMITS.failureStories + 3_100);
    expect(drawn.filter(({ tookMs }) => tookMs === 90)).toMatchObject([{ n: 777 }]);
    expect(marked(drawn, 'broke')).toMatchObject([{ n: 1_234 }]);
    expect(drawn.filter(({ sender }) => sender === 'c@d')).toHaveLength(3_000);
  });

  test('it draws the calls that missed an expectation, though thousands of others were slower', () => {
    const [{ missCount, misses }] = report.expectations;
    expect(missCount).toBe(30);
    expect(misses.map(({ call }) => [calls[call].n, calls[call].ways.length])).toEqual(
      Array.from({ length: 30 }, (_, rank) => [2_950 - 100 * rank, 1]),
    );
  });
});

test('--follow needs a device that the scenario has', async () => {
  await expect(sim(ROAMING, ['--follow', 'van@nort'])).rejects.toThrow(/no such device\. Did you mean "van@north"/);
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
  async function open(path: string, width = 1_200, hash = '') {
    const page = await browser.newPage({ viewport: { width, height: 900 } });
    const url = pathToFileURL(path).href;
    const mishaps: string[] = [];
    page.on('console', (message) => mishaps.push(message.text()));
    page.on('pageerror', (error) => mishaps.push(error.message));
    page.on('request', (request) => request.url().split('#')[0] !== url && mishaps.push(request.url()));
    onTestFinished(async () => {
      await page.close();
      expect(mishaps).toEqual([]);
    });
    await page.goto(url + hash);
    await page.waitForSelector('footer');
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
    expect(await page.locator('.series').count()).toBe(9);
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
    const withMarkup = JSON.parse(JSON.stringify(report).replace(/van|north|reqres/g, MARKUP));
    const path = join(scratchFolder(), 'report.html');
    writeFileSync(path, await renderReport({ ...withMarkup, scenario: `</title>${MARKUP}` }, `</noscript>${MARKUP}`));
    const page = await open(path);
    expect(await page.textContent('.names')).toContain(`${MARKUP}@${MARKUP}`);
    expect(await page.locator('img').count()).toBe(0);
    page.removeAllListeners('console');
    await expect(page.addScriptTag({ content: 'document.title = "ran"' })).rejects.toThrow(/Content Security Policy/);
  });

  const FIND_CALL = '[aria-label="Find a call"]';
  const rowsOf = async (page) =>
    (await page.locator('.call-list button').allInnerTexts()).map((text) => text.replace(/\s+/g, ' '));
  const hashOf = (page) => new URL(page.url()).hash;
  const isInView = (page, selector: string) =>
    page.waitForFunction((one) => {
      const { top } = document.querySelector(one).getBoundingClientRect();
      return top >= 0 && top < innerHeight;
    }, selector);

  test('each kind of missed expectation leads to its calls, and the slowest call is the one whose answer took longest', async () => {
    const { report, calls } =
      await record(`${ROAMING}  - { style: reqres, from: clerk@depot, to: office@depot, rate: 1/8s, work: 22.9s }
  - { style: reqres, from: clerk@depot, to: van@north, rate: 1/s, lease: 500ms }
expect:
  - { style: solres, latency: 100ms }
  - { style: reqres, delivered: 100% }
  - { style: reqres, failed: 0% }
  - { style: oneway, backlog: 2 }
  - { device: van@north, bytes: 1kB }
`);
    const page = await open(await pageFile(report));
    const follow = async (index: number) => {
      await page.locator('.expectations a').nth(index).click();
      await isInView(page, '#calls');
      return rowsOf(page);
    };
    const [slowMs, delivered, , peak] = report.expectations.map(({ measured }) =>
      parseFloat(measured.replace(/.*\((\d+) of.*/, '$1')),
    );
    expect((await follow(0))[0]).toMatch(`clerk@depot ${Number((slowMs / 1_000).toFixed(1))} s solres`);
    expect(await page.inputValue('.story select')).toBe('van@north');
    const neverRan = calls
      .filter(({ toHandlerMs }) => toHandlerMs === null)
      .map(() => expect.stringContaining('never ran reqres'));
    expect(neverRan).toHaveLength(calls.filter(({ method }) => method === 'reqres').length - delivered);
    expect(await follow(1)).toEqual(neverRan);
    expect(await follow(2)).toHaveLength(report.totals.failures.error);
    expect(await follow(3)).toEqual(Array(peak).fill(expect.stringContaining('oneway')));
    await follow(4);
    expect(await page.inputValue(FIND_CALL)).toBe('van@north');

    await page.fill(FIND_CALL, '');
    await page.click('.views >> text=Slowest');
    expect((await rowsOf(page))[0]).toMatch('clerk@depot 22.9 s reqres #0');
  });

  test('the totals count calls that fail without an error, but not replaced ones, and no line crosses the outage', async () => {
    const { report, verdict } = await record(`
duration: 12s
domains: south
devices: [a@south, b@south, { id: c@south, moves: { at: 4s, to: south, gap: 4s } }]
outages: { device: b@south, at: 4s, for: 4s }
workload:
  - { style: oneway, from: a@south, to: b@south, rate: 10/s, lease: 500ms }
  - { style: oneway, from: a@south, to: c@south, rate: 10/s, at: 4500ms, for: 1s, replace: position }
`);
    const { failed, undeliverable, replaced } = verdict.counts;
    expect([failed, undeliverable > 30, replaced]).toEqual([0, true, 9]);
    const page = await open(await pageFile(report));
    expect(await page.innerText('.tiles')).toMatch(new RegExp(`\\n${undeliverable}\\s+calls failed`));
    const column = (heading: string) => page.locator(`[data-heading="${heading}"]`).allInnerTexts();
    expect([await column('Replaced'), await column('Failed')]).toEqual([
      ['–', '9'],
      [`${undeliverable}`, '0'],
    ]);
    const boxesOf = (selector: string) =>
      page.$$eval(`.chart:first-child ${selector}`, (all) =>
        all.map((shape) => shape.getBoundingClientRect().toJSON()),
      );
    const [failures, lines] = [await boxesOf('rect.failures'), await boxesOf('.series path')];
    const duringOutage = failures.at(-10).left;
    // The slowest, the 99th percentile and the median each end before it and begin again after it.
    expect(lines.filter(({ left, right }) => left < duringOutage && right > duringOutage)).toEqual([]);
    expect(lines.filter(({ width }) => width > 100)).toHaveLength(6);
    await page.click('[data-heading="Failed"] a');
    await expect.poll(() => rowsOf(page)).toHaveLength(undeliverable);
  });

  const vans = (seconds: number) =>
    invent(
      `duration: ${seconds}s\ndomains: d\ndevices: [hub@d, { id: van@d, count: 200 }, caravan-1@d]
workload: { style: oneway, from: [van@d, caravan-1@d], to: hub@d, rate: 1/s }`,
      (_, n) => ({ fails: n % 30 === 7 }),
    );

  test("a search finds all of one device's calls and no other's, or says that it has a sample", async () => {
    const page = await open(await pageFile(vans(60)));
    await page.click('.views >> text=By time');
    await page.fill(FIND_CALL, 'van-1');
    expect(await rowsOf(page)).toEqual(Array(60).fill(expect.stringMatching(/^van-1@d/)));
    expect(await page.innerText('.views')).toContain('Failed (2)');
    await page.fill(FIND_CALL, 'van-1 #3');
    expect(await rowsOf(page)).toEqual([expect.stringContaining('#3 ')]);
    await page.fill(FIND_CALL, 'van-1 (');
    expect(await page.innerText('.calls')).toMatch(/No call here matches.*lists all 12,060 calls/s);
    await page.fill('[aria-label="Find a device"]', 'van-1');
    expect(await page.locator('.names div').allInnerTexts()).toEqual(['van-1@d']);

    const sampled = await open(await pageFile(vans(300)), 1_200, '#calls?view=all&find=van-1');
    const text = await sampled.innerText('.calls');
    const [, listed, more] = /By time \((\d+)\).*This is a sample: up to (\d+) more calls/s.exec(text);
    expect(Number(listed) + Number(more)).toBe(300);
    expect(text).toMatch(/Failed \(10\).*of the 60,300 calls: every failure.*were left out/s);
  });

  test('a link leads to the same call, and filtering and zooming keep the place', async () => {
    const path = await pageFile(vans(60));
    const page = await open(path);
    await page.click('.views >> text=By time');
    await page.click('.pager >> text=Next');
    await page.locator('.call-list button').nth(70).click();
    const story = await page.innerText('.story');
    await page.$eval('.calls', (section) => section.scrollIntoView());
    const scrolled = await page.evaluate('scrollY');
    for (const search of ['van', 'van-17', 'nothing', '']) await page.fill(FIND_CALL, search);
    expect(await page.innerText('.story')).toBe(story);
    expect(await page.evaluate('scrollY')).toBe(scrolled);
    await isInView(page, '.call-list [aria-pressed=true]');
    await expect.poll(() => hashOf(page)).toMatch(/^#calls\?view=all&call=170\.0&run=\w+$/);
    await page.context().grantPermissions(['clipboard-read', 'clipboard-write']);
    await page.click('.calls >> text=Copy link');
    await page.waitForSelector('text=Copied');
    expect(await page.evaluate('navigator.clipboard.readText()')).toBe(page.url());
    const passedOn = await open(path, 1_200, hashOf(page));
    await isInView(passedOn, '.call-list [aria-pressed=true]');
    expect(await passedOn.innerText('.story')).toBe(story);
    await passedOn.goto(
      page
        .url()
        .replace(/run=\w+/, 'run=other')
        .replace('170.0', '999.9'),
    );
    await expect.poll(() => passedOn.innerText('.calls')).toMatch(/another run.*not on this page/s);

    const middleOf = (one) =>
      one.$eval('[aria-label=Timeline]', (box) => (box.scrollLeft + box.clientWidth / 2) / box.scrollWidth);
    const { width } = await page.locator('.tracks').boundingBox();
    await page.click('.tracks', { position: { x: 0.7 * width, y: 30 } });
    await page.selectOption('[aria-label=Zoom]', '16');
    expect(await middleOf(page)).toBeCloseTo(0.7, 2);
    await page.$eval(
      '[aria-label=Timeline]',
      (box) => void (box.scrollLeft = 0.3 * box.scrollWidth - box.clientWidth / 2),
    );
    await expect.poll(() => hashOf(page)).toMatch(/^#timeline.*centre=1[78]/);
    await page.selectOption('[aria-label=Zoom]', '64');
    expect(await middleOf(page)).toBeCloseTo(0.3, 2);
    await expect.poll(() => hashOf(page)).toContain('zoom=64');
    expect(await middleOf(await open(path, 360, hashOf(page)))).toBeCloseTo(0.3, 2);
  });

  test.each([320, 768, 1_024])('nothing is cut off at a width of %i', async (width) => {
    const { report } = await record(
      `${ROAMING.replaceAll('van@', 'refrigerated-van@')}expect: { style: reqres, latency: 1s }`,
    );
    // The axes of a long run with a large backlog have the longest labels.
    const backlog = { ...report.backlog, outboxes: report.backlog.outboxes.map((tuples) => tuples * 1e6) };
    const page = await open(await pageFile({ ...report, backlog, endMs: 36_000_000 }), width);
    expect(await page.locator('.parties div').count()).toBe(5);
    const cut = await page.$$eval('main *', (all) =>
      all
        .filter((one) => {
          if (!(one instanceof SVGTextElement))
            return one.clientWidth > 0 && one.scrollWidth > one.clientWidth + 1 && !one.closest('.track');
          const [text, frame] = [one, one.ownerSVGElement].map((shape) => shape.getBoundingClientRect());
          return (
            text.left < frame.left || text.right > frame.right || text.top < frame.top || text.bottom > frame.bottom
          );
        })
        .map((one) => one.textContent.slice(0, 40)),
    );
    expect(cut).toEqual([]);
  });

  const FAILING_APP = `
import { defineInterface } from 'esperanto-broker';
const Bell = defineInterface('Bell', { ring: { kind: 'oneway', in: {} } });
export default async (device, { sleep }) => {
  await device.serve(Bell, 'bell', { ring() { throw new Error('cracked'); } });
  await device.stub(Bell, device.id + '/bell').ring({});
  await device.stub(Bell, device.id + '/nobody').ring({});
  await sleep(500);
  throw new Error('flat battery');
};`;

  test.each([[[]], [['--live']]])("an app's error ends the run with a report of it so far, given %j", async (flags) => {
    const scenario = `
duration: 1m
domains: d
devices: [{ id: a@d, app: app.mjs }, b@d]
workload: { style: reqres, from: b@d, to: b@d, rate: 200/s }
expect: { delivered: 100% }
`;
    const { path, verdict, error } = await sim(scenario, ['--seed', '42', ...flags], { 'app.mjs': FAILING_APP });
    expect(error.message).toMatch(/a@d threw after .*: flat battery \(app\.mjs:9\)/);
    expect(verdict).toMatchObject({
      ok: false,
      seed: 42,
      stopped: { error: error.message },
      examples: [],
      expectations: [{ met: true }],
    });
    expect(verdict.counts).toMatchObject({
      undeliverable: 0,
      threw: 1,
      underWay: expect.toSatisfy((calls) => calls >= 1),
    });
    expect(verdict.counts.ran).toBeGreaterThan(20);
    const page = await open(path, 1_200, '#calls?view=failed');
    expect(await page.innerText('header')).toMatch(
      /An error stopped the run at 0:0.*flat battery.*--seed 42.*Held so far.*1\s+call failed/s,
    );
    expect(await page.innerText('.story')).toContain('A handler threw: cracked');
    await page.fill(FIND_CALL, 'nobody');
    expect(await page.innerText('.story')).toContain('It was under way when the run stopped.');
  });

  test('a live run has a report too, which says what it lacks', async () => {
    const scenario =
      'duration: 300ms\ndomains: d\ndevices: a@d\nworkload: { style: reqres, from: a@d, to: a@d, rate: 20/s }';
    const page = await open((await sim(scenario, ['--live'])).path);
    const text = await page.innerText('main');
    expect(text).toMatch(/Every promise held.*real time.*does not measure the backlog.*does not record hops/s);
    expect(text).toContain('This page lists all 6 calls');
  });
});
