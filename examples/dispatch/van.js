// A van that drives about, says where it is, and has no network in the dead zone.
import { randomInt } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect } from 'esperanto-broker';
import { Busy, Van } from './gen/fleet.js';
import { DEAD_ZONE, nameOf, TOWN } from './town.js';

const STEP_BLOCKS = 0.25;
const anywhere = () => ({ east: randomInt(1, TOWN.east), south: randomInt(1, TOWN.south) });

export async function drive({ driver, from, to, ...options }) {
  const van = await connect(options);
  const at = { ...from };
  let [goal, isOrdered] = [to, false];

  await van.serve(Van, 'cab', {
    tell({ text }) {
      console.log(`${driver} reads ${JSON.stringify(text)}`);
      return `${driver}: Understood.`;
    },
    goTo({ place }) {
      if (isOrdered) throw new Busy({ reason: `Still on the way to ${nameOf(goal)}.` });
      [goal, isOrdered] = [place, true];
      return Math.ceil(Math.abs(place.east - at.east) + Math.abs(place.south - at.south));
    },
  });

  while (await sleep(500, true)) {
    // It turns only at crossings.
    const axis = at.east !== goal.east && Number.isInteger(at.south) ? 'east' : 'south';
    const way = Math.sign(goal[axis] - at[axis]) || (Number.isInteger(at.south) ? 0 : 1);
    if (way === 0) [goal, isOrdered] = [anywhere(), false];
    at[axis] += way * STEP_BLOCKS;

    const isInDeadZone = Math.hypot(at.east - DEAD_ZONE.east, at.south - DEAD_ZONE.south) < DEAD_ZONE.radius;
    if (isInDeadZone) await van.moveOut();
    else if (van.status.state === 'offline') await van.moveIn();
    // Only the latest position is worth sending, and a page that opens later gets it at once.
    const latest = { replace: 'position', retain: van.id, until: 'queued' };
    await van.publish({ driver, ...at, heading: nameOf(goal) }, latest);
  }
}
