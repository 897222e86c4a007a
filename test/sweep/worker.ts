import { play } from './play.js';
import type { Report } from './pool.js';
import { scheduleOf, type Source } from './saved.js';

process.on('message', (source: Source) => {
  void play(scheduleOf(source)).then(({ story, ...result }) => process.send?.({ source, ...result } satisfies Report));
});
process.on('disconnect', () => process.exit());
process.send?.('ready');
