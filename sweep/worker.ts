import { drawSchedule } from './draw.js';
import { play } from './play.js';
import type { Report } from './pool.js';

process.on('message', (seed: number) => {
  void play(drawSchedule(seed)).then(({ story, ...result }) => process.send?.({ seed, ...result } satisfies Report));
});
process.on('disconnect', () => process.exit());
process.send?.('ready');
