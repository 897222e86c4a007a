import { expect, test } from 'vitest';
import { startNode } from '../support/processes.js';

async function linesOf(...args: string[]) {
  const program = startNode(...args);
  expect(await program.exited).toMatchObject({ code: 0, stderr: '' });
  return program.lines();
}

test('the locator tracks what the theft detector follows, and only the stolen packet raises the alarm', async () => {
  expect(await linesOf('examples/theft-detector/shop.js')).toEqual([
    'locator: tracking nothing',
    'shelf: packet 122 is removed',
    'locator: tracking 122',
    'shopper: carries packet 122 to 40, 20',
    'register: packet 122 is sold',
    'locator: tracking nothing',
    'shopper: carries packet 122 to 74, 23',
    'shelf: packet 123 is removed',
    'locator: tracking 123',
    'shopper: carries packet 123 to 40, 20',
    'shopper: carries packet 123 to 74, 23',
    'guard: packet 123 is being stolen at 74, 23',
  ]);
});

test('each reading of the cold store reaches those whom it concerns', async () => {
  expect((await linesOf('examples/cold-store/cold-store.js')).slice(3)).toEqual([
    'Cold Store #7 is at -2 at 1040: heard by manager',
    'Cold Store #4 is at -8 at 1100: heard by nobody',
    'Cold Store #4 is at -15 at 1430: heard by engineer',
    'Cold Store #7 is at -1 at 2215: heard by manager and night-watch',
    'a display that comes later is told: Cold Store #4 is at -15 at 1430',
  ]);
});

test('the flat hunter is offered what suits her where she is, best first', async () => {
  expect(await linesOf('examples/flat-search/flat-search.js')).toEqual([
    'Downtown:',
    '  0.78 Queen Street',
    '  0.60 King Street',
    'High Park:',
    '  0.74 off Roncesvalles',
  ]);
});

test('the benchmark finds every delivery right, in both layouts', async () => {
  const lines = await linesOf('test/bench/events.js', '--events', '205', '--rounds', '1', '--json');
  expect(lines.map((line) => JSON.parse(line))).toMatchObject(
    [1, 50].map((devices) => ({ devices, eventsPerSecond: expect.any(Number) })),
  );
});
