import { account, shrink } from './account.js';
import { drawSchedule } from './draw.js';
import { play } from './play.js';

/** Returns whether every promise held. */
export async function replay(seed: number, isWhole: boolean): Promise<boolean> {
  const whole = drawSchedule(seed);
  const [breach] = (await play(whole)).breaches;
  const schedule = breach === undefined || isWhole ? whole : await shrink(whole, breach.rule);
  console.log(account(schedule, await play(schedule)));
  if (schedule !== whole)
    console.log('\nFaults and calls that the breach does not need are left out. --whole keeps them.');
  return breach === undefined;
}
