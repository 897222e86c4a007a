import { account, shrink } from './account.js';
import { play } from './play.js';
import { save, scheduleOf, type Source } from './saved.js';

/** Returns whether every promise held. */
export async function replay(source: Source, isWhole: boolean, saveAs: string | undefined): Promise<boolean> {
  const whole = scheduleOf(source);
  const [breach] = (await play(whole)).breaches;
  const schedule = breach === undefined || isWhole ? whole : await shrink(whole, breach.rule);
  if (saveAs !== undefined) save(schedule, saveAs);
  console.log(account(schedule, await play(schedule)));
  if (schedule !== whole)
    console.log('\nFaults and calls that the breach does not need are left out. --whole keeps them.');
  return breach === undefined;
}
