import { expect, onTestFinished, test } from 'vitest';
import { startMediator } from '../../mediator/index.js';
import { Kind } from '../../shared/protocol/gen/pdu_pb.js';
import { connectRaw } from '../support/raw-device.js';
import { scratchFolder } from '../support/scratch.js';

async function connectToNewMediator() {
  const mediator = await startMediator({ domain: 'north', listen: '127.0.0.1:0', data: scratchFolder() });
  onTestFinished(() => mediator.close());
  return connectRaw(mediator.address);
}

const event = { kind: Kind.EVENT, stream: 's', from: 'hub@north', to: 'group:pickers' };

test('events behind one that overtook the greeting are turned down too, until the publisher starts again', async () => {
  const hub = await connectToNewMediator();
  const early = hub.send(event, 1, { restart: true });
  hub.greet('hub@north');
  const behind = hub.send(event, 2);
  expect([(await early).outcome, (await behind).outcome]).toEqual(['BUSY', 'BUSY']);

  const again = await Promise.all([hub.send(event, 1, { restart: true }), hub.send(event, 2)]);
  expect(again.map(({ outcome }) => outcome)).toEqual(['CONSUMED', 'CONSUMED']);
});

test('a device that writes in the name of another is cut off', async () => {
  const robot = await connectToNewMediator();
  robot.greet('robot@north');
  void robot.send(event, 1);
  expect((await robot.closed)?.message).toMatch(/names another device as its sender/);
});

test('a device of another protocol version is told which side to upgrade', async () => {
  const robot = await connectToNewMediator();
  robot.greet('robot@north', { version: 99 });
  expect((await robot.closed)?.message).toMatch(/version 99 .* version 2\. Upgrade the older/);
});
