import { SYSTEM } from '../../../device/node/connect.js';
import { openDevice } from '../../../device/api/open.js';
import { systemClock } from '../../../shared/node/platform.js';
import { catchRejections } from '../apps/failures.js';
import { loadApps } from '../apps/app.js';
import { tapWrites } from '../apps/watched-calls.js';
import type { Witnessed } from '../apps/translator.js';
import { Actor } from '../play/actor.js';
import type { Wings } from '../apps/run-app.js';
import { machineNowMs, obey, report, reportFailure, type Routes } from './messages.js';

const BATCH_MS = 20;

let actors: Actor[] = [];
let beganAtMs = Infinity;
const unreported: Witnessed[] = [];

function flush(): void {
  report({ kind: 'observed', observations: unreported.splice(0) });
}

function wingsFor(routes: Routes, apps: Wings['apps']): Wings {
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
    const apps = await loadApps(order.parts.map(({ part }) => part));
    catchRejections(
      order.parts.flatMap(({ part }) => part.app ?? []),
      reportFailure,
    );
    actors = order.parts.map(({ part, routes }) => new Actor(part, wingsFor(routes, apps)));
    await Promise.all(actors.map((actor) => actor.prepare()));
  } else if (order.kind === 'begin') {
    beganAtMs = order.beganAtMs;
    for (const actor of actors) actor.begin();
  } else flush();
  return undefined;
});
