import { SYSTEM } from '../../../device/node/connect.js';
import { openDevice } from '../../../device/api/open.js';
import { systemClock } from '../../../shared/node/platform.js';
import { catchUncaught } from '../apps/failures.js';
import { loadApps } from '../apps/app.js';
import { tapWrites } from '../apps/watched-calls.js';
import type { DeviceObservation } from '../apps/translator.js';
import { DeviceDriver } from '../run/device-driver.js';
import type { DeviceHost } from '../apps/run-app.js';
import { machineNowMs, obey, report, reportFailure, type Routes } from './messages.js';

const BATCH_MS = 20;

let drivers: DeviceDriver[] = [];
let beganAtMs = Infinity;
const unreported: DeviceObservation[] = [];

function flush(): void {
  report({ kind: 'observed', observations: unreported.splice(0) });
}

function deviceHostFor(routes: Routes, apps: DeviceHost['apps']): DeviceHost {
  return {
    apps,
    now: () => Math.max(0, machineNowMs() - beganAtMs),
    after: (delayMs, callback) => void systemClock.after(delayMs, callback),
    connect: (options, onWritten) => openDevice(options, { ...SYSTEM, tap: tapWrites(onWritten) }),
    addressOf: (domain) => routes.get(domain) ?? '',
    observe(observation) {
      if (unreported.push(observation) === 1) systemClock.after(BATCH_MS, flush);
    },
    fail: reportFailure,
  };
}

obey(async (order) => {
  if (order.kind === 'prepare') {
    const apps = await loadApps(order.devices.map(({ work }) => work));
    catchUncaught(
      order.devices.flatMap(({ work }) => work.app ?? []),
      reportFailure,
    );
    drivers = order.devices.map(({ work, routes }) => new DeviceDriver(work, deviceHostFor(routes, apps)));
    await Promise.all(drivers.map((driver) => driver.prepare()));
  } else if (order.kind === 'begin') {
    beganAtMs = order.beganAtMs;
    for (const driver of drivers) driver.begin();
  } else {
    for (const driver of drivers) driver.reportTraffic();
    flush();
  }
  return undefined;
});
