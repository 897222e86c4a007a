// A hub, and a robot for each other file in KEYS, which roam until stopped. Usage: node fleet.js KEYS MEDIATOR...
import { readdirSync } from 'node:fs';
import { basename, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect, EsperantoError } from 'esperanto-broker';
import { Dispatch } from '../../examples/warehouse/gen/warehouse.js';

const HUB = 'hub@north';
const LONGEST_STAY_MS = 6_000;
const LONGEST_OUTAGE_MS = 8_000;
const ALARM_INTERVAL_MS = 2_000;

const [keys, ...mediators] = process.argv.slice(2);
const stopping = new AbortController();
const { signal } = stopping;
for (const name of ['SIGINT', 'SIGTERM']) process.once(name, () => stopping.abort());

const pause = (ms) => sleep(ms, undefined, { signal }).catch(() => {});
const enrol = (id) => connect({ id, mediators, credentials: join(keys, `${id}.pem`), wait: false });

/** Someone may stop a mediator to see what happens, and the fleet should say so and go on. */
const noting = (id) => (error) => {
  if (!(error instanceof EsperantoError)) throw error;
  if (!signal.aborted) console.log(`${id}: ${error.message}`);
};

async function runHub() {
  const hub = await enrol(HUB);
  let reservations = 0;
  const server = await hub.serve(Dispatch, 'dispatch', {
    reserve: () => ({ returnValue: ++reservations, shelf: { x: 3, y: 8 } }),
    report() {},
  });
  // These wait in the mailboxes of the robots that are off the network.
  while (!signal.aborted) {
    server.clients.alarm({ zone: 'A', level: 1 }).catch(noting(HUB));
    await pause(ALARM_INTERVAL_MS);
  }
  await hub.close({ timeout: 2_000 });
}

async function runRobot(id, number) {
  const robot = await enrol(id);
  const dispatch = robot.stub(Dispatch, `${HUB}/dispatch`);
  await robot.listen(Dispatch, `${HUB}/dispatch`, { alarm() {}, locate: () => ({ at: { x: number, y: 0 } }) });
  for (let leg = number; !signal.aborted; leg++) {
    const losesNetwork = leg % 4 === 3;
    if (losesNetwork) await robot.moveOut();
    // The call is under way while the robot moves, or made with no network at all.
    dispatch
      .reserve({ sku: 'bolt', count: 1 })
      .then(({ returnValue }) => console.log(`${id} got reservation ${returnValue} in ${robot.status.domain}`))
      .catch(noting(id));
    if (losesNetwork) await pause(Math.random() * LONGEST_OUTAGE_MS);
    robot.moveIn(mediators[leg % mediators.length]).catch(noting(id));
    await pause(1_000 + Math.random() * LONGEST_STAY_MS);
  }
  await robot.close({ timeout: 2_000 });
}

const ids = readdirSync(keys).flatMap((file) => (file.endsWith('.pem') ? basename(file, '.pem') : []));
await Promise.all([runHub(), ...ids.filter((id) => id !== HUB).map(runRobot)]);
