import { expect, test } from 'vitest';
import { Break } from '../../mediator/links/breaks.js';

const link = ({ incarnation = 'one', serial = '1', aheadMs = 5_000 } = {}) =>
  ({ peer: { incarnation }, pipe: { peer: { serial }, rttMs: 20, toPeerTime: () => aheadMs } }) as never;

test.each([
  ['the same process', {}, { goesOn: true, spoilsClocks: false }],
  ['another process', { incarnation: 'two' }, { goesOn: false }],
  ['another certificate', { serial: '2' }, { goesOn: false }],
  ['a machine whose clock stood still', { aheadMs: -25_000 }, { goesOn: true, spoilsClocks: true }],
])('when a link comes back to %s', (_, changes, expected) => {
  const broken = new Break(link(), 0);
  expect({ goesOn: broken.mend(link(changes), 60_000), spoilsClocks: broken.spoilsClocks }).toMatchObject(expected);
});
