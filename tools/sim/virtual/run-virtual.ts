import { setImmediate } from 'node:timers/promises';
import { messageOf } from '../../../shared/base/errors.js';
import { silentLogger, type Logger } from '../../../shared/base/log.js';
import { catchUncaught, forbidRealTimers } from '../apps/failures.js';
import { loadApps } from '../apps/app.js';
import { Checker } from '../check/checker.js';
import type { Verdict } from '../check/verdict.js';
import type { LinkQuality } from '../link-quality.js';
import { backboneOf, workOfDevices, type Plan } from '../plan.js';
import { DeviceDriver } from '../run/device-driver.js';
import type { DeviceHost } from '../apps/run-app.js';
import {
  runSchedule,
  meshingMs,
  type RunOptions,
  setFirstLinks,
  type FaultControls,
  observerFor,
} from '../run/schedule.js';
import { Fleet } from './fleet.js';
import { hinder } from './hinder.js';
import type { RunWatcher } from './watcher.js';

/** Virtual timers, like real ones, are rounded up to whole milliseconds. */
const TOLERANCE_MS = 2;
const SETUP_LIMIT_MS = 3_600_000;

interface VirtualOptions extends RunOptions {
  readonly logFor?: (domain: string) => Logger;
  readonly watcher?: RunWatcher;
}

/** Plays a plan in virtual time. The same plan always gives the same verdict. */
export async function runVirtual(
  plan: Plan,
  { logFor = () => silentLogger, watcher, ...options }: VirtualOptions = {},
): Promise<Verdict> {
  const ties = new Map(plan.domains.map((domain) => [domain.name, domain]));
  const access = new Map(plan.domains.map((domain) => [domain.name, domain.access]));
  /** By device and domain. */
  const areaLinks = new Map<string, Map<string, LinkQuality | undefined>>();
  const backbones = new Map(
    plan.domains.map((from) => [
      from.name,
      new Map(plan.domains.map((to) => [to.name, backboneOf(plan.backbone, [from, to])])),
    ]),
  );
  const fleet = new Fleet({
    seed: plan.seed,
    quality(from, to) {
      const down = access.get(from);
      const up = access.get(to);
      if (down === undefined) return areaLinks.get(from)?.get(to) ?? up ?? plan.backbone;
      if (up === undefined) return areaLinks.get(to)?.get(from) ?? down;
      return backbones.get(from)?.get(to) ?? plan.backbone;
    },
    logFor,
    watcher,
  });
  const { timeline, topology } = fleet;
  const checker = new Checker(plan, options.onFinding);
  let beganAtMs = Infinity;
  const now = (): number => Math.max(0, timeline.nowMs - beganAtMs);
  const fail = (cause: unknown): void => timeline.stop(cause);
  const startMediator = (domain: string): Promise<unknown> => fleet.startMediator(domain, ties.get(domain));
  const setPath = (a: string, b: string, works: boolean): void => (works ? topology.heal(a, b) : topology.cut(a, b));

  const deviceHost: DeviceHost = {
    apps: await loadApps(plan.devices),
    now,
    after: (delayMs, callback) => void timeline.after(delayMs, callback),
    connect: (...args) => fleet.startDevice(...args),
    addressOf: (domain) => fleet.addressOf(domain),
    observe: observerFor(plan, checker, options),
    fail,
  };
  const controls: FaultControls = {
    now,
    until: (atMs) => timeline.advance(Math.max(0, atMs - now())),
    setAccess: setPath,
    setBackbone: setPath,
    setLink: (device, domain, link) =>
      void areaLinks.set(
        device,
        (areaLinks.get(device) ?? new Map<string, LinkQuality | undefined>()).set(domain, link),
      ),
    setMediator(domain, works, by) {
      if (works) startMediator(domain).catch(fail);
      else if (by === 'wipe') fleet.wipe(domain);
      else if (by === 'power-cut') fleet.cutPower(domain);
      else fleet.crash(domain);
    },
  };

  await timeline.run(Promise.all(plan.domains.map(({ name }) => startMediator(name))), SETUP_LIMIT_MS);
  await timeline.advance(meshingMs(plan));
  setFirstLinks(plan, controls);
  const drivers = workOfDevices(plan).map((work) => new DeviceDriver(work, deviceHost));
  await timeline.run(Promise.all(drivers.map((driver) => driver.prepare())), SETUP_LIMIT_MS);
  beganAtMs = timeline.nowMs;
  watcher?.began({ ...deviceHost, storedAt: (domain) => fleet.storeOf(domain).tupleCount });
  const apps = [...new Set(plan.devices.flatMap(({ app }) => app ?? []))];
  const guards = [catchUncaught(apps, fail), forbidRealTimers(apps, fail)];
  for (const driver of drivers) driver.begin();
  for (const { host, hindrance, fromMs, toMs } of plan.faults) {
    timeline.after(fromMs, () => {
      const end = hinder(fleet, host, hindrance);
      if (end !== undefined) timeline.after(toMs - fromMs, end);
    });
  }
  try {
    await runSchedule(plan, controls, checker).finally(() => {
      for (const driver of drivers) driver.reportTraffic();
    });
    // Stray copies may still be about, and must not start anything.
    await timeline.advance(plan.graceMs);
    // Node reports an unhandled rejection only on a turn of its event loop. Time then refuses to move.
    await setImmediate();
    await timeline.advance(0);
  } catch (thrown) {
    options.onStopped?.(checker.verdict(now(), TOLERANCE_MS, messageOf(thrown)));
    throw thrown;
  } finally {
    await setImmediate();
    for (const stop of guards) stop();
  }
  return checker.verdict(now(), TOLERANCE_MS);
}
