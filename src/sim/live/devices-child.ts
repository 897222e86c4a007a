import { connect } from '../../device/connect.js';
import { systemClock } from '../../platform/system-clock.js';
import type { Observation } from '../check/trace.js';
import { Actor, type Wings } from '../play/actor.js';
import { machineNowMs, obey, report, reportFailure, type Routes } from './messages.js';

const BATCH_MS = 20;

let actors: Actor[] = [];
let beganAtMs = Infinity;
const unreported: Observation[] = [];

function flush(): void {
  report({ kind: 'observed', observations: unreported.splice(0) });
}

function wingsFor(routes: Routes): Wings {
  return {
    now: () => Math.max(0, machineNowMs() - beganAtMs),
    after: (delayMs, callback) => void systemClock.after(delayMs, callback),
    connect,
    addressOf: (domain) => routes.get(domain) ?? '',
    observe(observation) {
      if (unreported.push(observation) === 1) systemClock.after(BATCH_MS, flush);
    },
    fail: reportFailure,
  };
}

obey(async (order) => {
  if (order.kind === 'prepare') {
    actors = order.parts.map(({ part, routes }) => new Actor(part, wingsFor(routes)));
    await Promise.all(actors.map((actor) => actor.prepare()));
  } else if (order.kind === 'begin') {
    beganAtMs = order.beganAtMs;
    for (const actor of actors) actor.begin();
  } else flush();
  return undefined;
});
