import { expect, onTestFinished, test } from 'vitest';
import { connect } from '../../device/index.js';
import { startMediator } from '../../mediator/index.js';
import { upTo } from '../device/site.js';
import { scratchFolder } from '../support/scratch.js';

test('a real mediator matches costly filters and large templates on its threads', async () => {
  const mediator = await startMediator({ domain: 'north', listen: '127.0.0.1:0', data: scratchFolder() });
  onTestFinished(() => mediator.close());
  const device = await connect({ id: 'hub@north', mediators: [mediator.address] });
  onTestFinished(() => device.close());
  const got = [];
  await device.subscribe('some(items, n == 9999) && about(size, 1, 2)', ({ attributes, degree }) => {
    got.push([attributes.size, degree]);
  });
  const items = upTo(10_000).map((n) => ({ n }));
  const events = [
    { size: 2, items },
    { size: 1, items: items.slice(0, -1) },
    { size: 1, items: items.slice(-1) },
  ];
  await Promise.all(events.map((event) => device.publish(event, { until: 'consumed' })));
  expect(got).toEqual([
    [2, 0.5],
    [1, 1],
  ]);

  await device.space.write({ to: 'space:north', params: { items } });
  expect((await device.space.take({ to: 'space:north', params: { items } })).params).toEqual({ items });
});
