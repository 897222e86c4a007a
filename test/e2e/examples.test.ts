import { expect, test } from 'vitest';
import { startMediatorProcess, startNode } from '../support/processes.js';

test('the robot works a shift for the server', async () => {
  const north = await startMediatorProcess('north');
  const server = startNode('examples/warehouse/server.js', north.address);
  await server.firstLine();

  const robot = startNode('examples/warehouse/robot.js', north.address);
  expect(await robot.exited).toMatchObject({ code: 0, stderr: '' });
  expect(await server.stop()).toMatchObject({ code: 0, stderr: '' });

  expect(robot.lines()).toEqual([
    'reservation 1 is on the shelf at 3, 8',
    'gear is out of stock',
    'alarm of level 1 in zone A: ending the shift',
  ]);
  expect(server.lines()).toEqual([
    'serving hub@north/dispatch',
    'robot-7@north reserved 2 of bolt',
    'robot-7@north has 15% battery',
    'robot-7@north is at 1, 2',
  ]);
});

test('the tour shows all four styles, runs every call once and in order, and exits', async () => {
  const { code, stdout, stderr } = await startNode('examples/warehouse/tour.js').exited;

  expect({ code, stderr }, stdout).toEqual({ code: 0, stderr: '' });
  expect(stdout).toMatch(/^reqres:.+^oneway:.+^notify:.+^solres:.+nobody is missing/ms);
  expect(stdout).toMatch(/sent +2,000\s+ran +3,000.+\s+failed +0\s+lost +0\s+repeated +0\s+out of order +0\n/);
});
