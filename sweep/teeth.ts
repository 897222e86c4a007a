import { readFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { Command } from 'commander';
import { wholeNumber } from './options.js';
import { plantIn, PLANTS, urlOf } from './plants.js';
import { playAll, type Report } from './pool.js';

const command = new Command('npm run sweep:teeth --')
  .description('Plants bugs one at a time, and shows that the sweep catches each.')
  .argument('[words...]', 'plant only the bugs whose names contain one of these')
  .option('--schedules <count>', 'how many to try for each bug', wholeNumber(1), 10_000)
  .option('--from <seed>', 'the first seed', wholeNumber(0), 1)
  .option('--workers <count>', 'how many processes play them', wholeNumber(1), availableParallelism())
  .parse();
const { from: first, schedules, workers } = command.opts<{ from: number; schedules: number; workers: number }>();
const words = command.args;
const names = Object.keys(PLANTS).filter((name) => words.length === 0 || words.some((word) => name.includes(word)));
if (names.length === 0) command.error(`error: no bug has such a name. They are: ${Object.keys(PLANTS).join('; ')}.`);
for (const name of names) plantIn(readFileSync(urlOf(name), 'utf8'), name);

async function passesUnplanted(seed: number): Promise<boolean> {
  let hasPassed = false;
  await playAll({ from: seed, schedules: 1, workers, report: ({ breaches }) => (hasPassed = breaches.length === 0) });
  return hasPassed;
}

/** The first schedule that fails with the bug, and passes without it. */
async function firstCatch(plant: string): Promise<Report | undefined> {
  const end = first + schedules;
  for (let from = first; from < end;) {
    const failures: Report[] = [];
    const report = (played: Report): boolean => {
      from = Math.max(from, played.seed + 1);
      if (played.breaches.length > 0) failures.push(played);
      return failures.length === 0;
    };
    await playAll({ from, schedules: end - from, workers, plant, report });
    for (const failure of failures.sort((a, b) => a.seed - b.seed)) {
      if (await passesUnplanted(failure.seed)) return failure;
    }
  }
  return undefined;
}

let caught = 0;
for (const name of names) {
  const failure = await firstCatch(name);
  const [breach] = failure?.breaches ?? [];
  if (breach === undefined) console.log(`MISSED in ${schedules} schedules: ${name}`);
  else console.log(`caught by schedule ${failure?.seed}: ${name}\n  ${breach.rule}: ${breach.detail.split('\n')[0]}`);
  if (breach !== undefined) caught++;
}
console.log(`The sweep caught ${caught} of ${names.length} planted bugs.`);
process.exitCode = caught === names.length ? 0 : 1;
