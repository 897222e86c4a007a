import { setTimeout as sleep } from 'node:timers/promises';
import { connect } from 'esperanto-broker';
import { startUdpRelay } from '../../../dist/tools/sim/live/udp-relay.js';
import { Measure } from '../gen/measure.js';
import { interleave, medianOf } from '../rounds.js';
import { startMediator } from '../servers.js';
import { checkedCaller, foo } from '../workload.js';

const ROUND_TRIP_MS = 50;
const CALL_EVERY_MS = 5;
const UNIT = 'round trips';
/** Takes one round trip in theory. The rest is the machine's, and the other figures have it too. */
const CONTROL = 'A call before the move';
const UNITS = { Outgoing: UNIT, Incoming: UNIT, [CONTROL]: UNIT };

export const title = `Handover between domains, with ${ROUND_TRIP_MS} ms to the mediator and back`;

/** What happens to the old connection before `moveIn`. */
const MOVES = {
  'Esperanto, old link still up': () => {},
  'Esperanto, old link gone silent': ({ oldLink }) => oldLink.cut(),
  'Esperanto, after moveOut': ({ robot }) => robot.moveOut(),
};

async function join(id, address, peerId) {
  const device = await connect({ id, mediators: [address] });
  await device.serve(Measure, 'measure', { foo: ({ op }) => foo(op) });
  const stub = device.stub(Measure, `${peerId}/measure`);
  return { device, call: checkedCaller((op) => stub.foo({ op })) };
}

/** A hub that stays in north, and a robot that moves between south and east. Only the robot's links are delayed. */
async function startSite({ processes, folder }, opened) {
  const north = await startMediator(processes, folder);
  const links = [];
  for (const domain of ['south', 'east']) {
    const { address } = await startMediator(processes, folder, { domain, flags: ['--join', north.federation] });
    const link = await startUdpRelay({ target: address, delayMs: ROUND_TRIP_MS / 2 });
    opened.push(link);
    links.push({ ...link, domain });
  }
  const hub = await join('hub@north', north.address, 'robot@south');
  opened.push(hub.device);
  const robot = await join('robot@south', links[0].address, 'hub@north');
  opened.push(robot.device);
  return { hub, robot, links };
}

/**
 * Calls all through the first round trip, while the new connection cannot be up yet. The last of these calls cannot be
 * answered over the old one, so calls flow again once all have their answers.
 */
async function roundTripsUntilFlowing(call, startMs) {
  const answeredAtMs = [];
  do {
    answeredAtMs.push(call().then(() => performance.now()));
    await sleep(CALL_EVERY_MS);
  } while (performance.now() < startMs + ROUND_TRIP_MS);
  return (Math.max(...(await Promise.all(answeredAtMs))) - startMs) / ROUND_TRIP_MS;
}

async function move({ hub, robot, links }, leave) {
  const [oldLink, newLink] = links;
  await hub.call();
  const calledAtMs = performance.now();
  await robot.call();
  const control = (performance.now() - calledAtMs) / ROUND_TRIP_MS;
  await leave({ oldLink, robot: robot.device });
  await sleep(ROUND_TRIP_MS);
  const startMs = performance.now();
  const [, Outgoing, Incoming] = await Promise.all([
    robot.device.moveIn(newLink.address),
    roundTripsUntilFlowing(robot.call, startMs),
    roundTripsUntilFlowing(hub.call, startMs),
  ]);
  if (robot.device.status.domain !== newLink.domain) throw new Error(`The robot did not reach ${newLink.domain}.`);
  oldLink.restore();
  links.reverse();
  return { Outgoing, Incoming, [CONTROL]: control };
}

function slowest(rows, label) {
  const medians = rows.map(({ setup }) => medianOf(rows, setup, label));
  return medians.length > 0 ? { value: Math.max(...medians) } : { missing: 'Esperanto did not run' };
}

export async function run(context) {
  const opened = [];
  let site;
  const setups = Object.entries(MOVES).map(([name, leave]) => ({
    name,
    async start() {
      site ??= await startSite(context, opened);
      return { round: () => move(site, leave) };
    },
  }));
  try {
    const rows = await interleave(setups, UNITS, context);
    const targets = ['Outgoing', 'Incoming'].map((label) => ({
      measure: `${label} calls flow again after moveIn, in the slowest kind of move`,
      atMost: 3,
      unit: UNIT,
      ...slowest(rows, label),
    }));
    return { rows, targets };
  } finally {
    for (const each of opened.reverse()) await each.close();
  }
}
