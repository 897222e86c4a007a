// A robot: works one short shift for the hub of server.js, then exits. Usage: node robot.js [MEDIATOR]
import { connect } from 'esperanto-broker';
import { Dispatch, OutOfStock } from './gen/warehouse.js';

const mediator = process.argv[2] ?? '127.0.0.1:7400';
const robot = await connect({ id: 'robot-7@north', mediators: [mediator] });
const dispatch = robot.stub(Dispatch, 'hub@north/dispatch');

await robot.listen(Dispatch, 'hub@north/dispatch', {
  locate: () => ({ at: { x: 1, y: 2 } }),
  alarm({ zone, level }) {
    console.log(`alarm of level ${level} in zone ${zone}: ending the shift`);
    // Not awaited, because closing waits for running handlers, this one included.
    void robot.close();
  },
});

// A call made with no network waits in the outbox, and runs once when the robot is back.
await robot.moveOut();
const pending = dispatch.reserve({ sku: 'bolt', count: 2 });
await robot.moveIn(mediator);
const { returnValue, shelf } = await pending;
console.log(`reservation ${returnValue} is on the shelf at ${shelf.x}, ${shelf.y}`);

try {
  await dispatch.reserve({ sku: 'gear', count: 1 });
} catch (error) {
  if (!(error instanceof OutOfStock)) throw error;
  console.log(`${error.sku} is out of stock`);
}

await dispatch.report({ battery: 0.15 });
