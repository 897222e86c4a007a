import { availableParallelism } from 'node:os';
import { Command } from 'commander';
import { wholeNumber } from './options.js';
import { plantedSources, PLANTS } from './plants.js';
import { playAll, seedsFrom, type Report } from './pool.js';
import { savedSchedules, type Source } from './saved.js';

const command = new Command('npm run sweep:bugs --')
  .description('Plants bugs one at a time, and shows that the sweep catches each.')
  .argument('[words...]', 'plant only the bugs whose names contain one of these')
  .option('--schedules <count>', 'how many to try for each bug', wholeNumber(1), 10_000)
  .option('--from <seed>', 'the first seed', wholeNumber(0), 1)
  .option('--replay <file>', 'try only this saved schedule')
  .option('--workers <count>', 'how many processes play them', wholeNumber(1), availableParallelism())
  .parse();
const { from, schedules, replay, workers } = command.opts<{
  from: number;
  schedules: number;
  replay?: string;
  workers: number;
}>();
// Some bugs show in one schedule of many thousands, which has been saved for that reason.
const areSeedsChosen = ['from', 'schedules'].some((option) => command.getOptionValueSource(option) === 'cli');
const sources: Source[] =
  replay === undefined ? [...(areSeedsChosen ? [] : savedSchedules()), ...seedsFrom(from, schedules)] : [replay];
const words = command.args;
const names = Object.keys(PLANTS).filter((name) => words.length === 0 || words.some((word) => name.includes(word)));
if (names.length === 0) command.error(`error: no bug has such a name. They are: ${Object.keys(PLANTS).join('; ')}.`);
for (const name of names) plantedSources(name);

async function passesUnplanted(source: Source): Promise<boolean> {
  let hasPassed = false;
  await playAll({ sources: [source], workers, report: ({ breaches }) => (hasPassed = breaches.length === 0) });
  return hasPassed;
}

/** The first schedule that fails with the bug, and passes without it. */
async function firstCatch(plant: string): Promise<Report | undefined> {
  for (let next = 0; next < sources.length;) {
    const failures: Report[] = [];
    const report = (played: Report): boolean => {
      next++;
      if (played.breaches.length > 0) failures.push(played);
      return failures.length === 0;
    };
    await playAll({ sources: sources.slice(next), workers, plant, report });
    for (const failure of failures.sort((a, b) => sources.indexOf(a.source) - sources.indexOf(b.source))) {
      if (await passesUnplanted(failure.source)) return failure;
    }
  }
  return undefined;
}

let caught = 0;
for (const name of names) {
  const failure = await firstCatch(name);
  const [breach] = failure?.breaches ?? [];
  if (breach === undefined) console.log(`MISSED in ${sources.length} schedules: ${name}`);
  else console.log(`caught by schedule ${failure?.source}: ${name}\n  ${breach.rule}: ${breach.detail.split('\n')[0]}`);
  if (breach !== undefined) caught++;
}
console.log(`The sweep caught ${caught} of ${names.length} planted bugs.`);
process.exitCode = caught === names.length ? 0 : 1;
