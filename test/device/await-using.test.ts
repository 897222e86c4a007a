import { expect, test } from 'vitest';
import { startMediator } from '../../mediator/index.js';
import { scratchFolder } from '../support/scratch.js';
import { recorder, Shop, smallSite } from './site.js';

test('a server, subscriptions and a device each close at the end of their block', async () => {
  const { world, hub, robot, shop } = await smallSite();
  const { ran, handlers } = recorder();
  const heard = [];
  const tell = async (n: number) => {
    await shop.tell({ n });
    await robot.publish({ n });
    await robot.space.write({ to: 'hub@north/tray', params: { n } });
    await world.advance(1_000);
  };
  {
    await using server = await hub.serve(Shop, 'shop', handlers);
    await using events = await hub.subscribe('n > 0', ({ attributes }) => heard.push(`event ${attributes.n}`));
    await using tuples = await hub.space.subscribe({ to: 'hub@north/tray' }, ({ params }) =>
      heard.push(`tuple ${params.n}`),
    );
    expect([server, events, tuples]).not.toContain(undefined);
    await tell(1);
  }
  await tell(2);
  expect([ran, heard.sort()]).toEqual([[1], ['event 1', 'tuple 1']]);

  const states = [];
  {
    await using visitor = await world.connect({ id: 'visitor@north' });
    visitor.on('status', ({ state }) => states.push(state));
  }
  expect(states).toEqual(['closed']);
});

test('so do a mediator and a world', async () => {
  const { world, robot } = await smallSite();
  const mediator = await startMediator({ domain: 'north', listen: '127.0.0.1:0', data: scratchFolder() });
  {
    await using first = world;
    await using second = mediator;
    expect([first, second.active]).toEqual([world, true]);
  }
  expect(mediator.active).toBe(false);
  await expect(robot.publish({ n: 1 })).rejects.toThrow('This world is closed');
});
