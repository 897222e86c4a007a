import { expect, test } from 'vitest';
import { audit, type LogRecord } from './audit.js';

const record = (event: LogRecord['event'], n: number, fields = {}) => ({ event, n, life: 1, id: `#${n}`, ...fields });
const run = (n: number, fields = {}) => [record('started', n, fields), record('ended', n, fields)];
const write = (n: number) => [record('sending', n), record('acknowledged', n, { kind: 'stored' })];
const ask = (returnValue: number, result: number) => [
  record('sending', 1, { kind: 'keyed' }),
  record('acknowledged', 1, { kind: 'keyed', answer: { returnValue, result } }),
];
const again = { life: 2, redelivered: true };

test('the audit allows a marked second start, and the loss of what was not acknowledged', () => {
  expect(audit([...ask(2, 2), record('sending', 2)], [record('started', 1), ...run(1, again)]).faults).toEqual([]);
});

test.each([
  ['1 (stored) was acknowledged but never ran', write(1), []],
  ['1 (stored) was acknowledged but never ended', write(1), [record('started', 1)]],
  ['1 started but was never sent', [], run(1)],
  ['1 first started after 2', [...write(1), ...write(2)], [...run(2), ...run(1)]],
  ['1 started twice in process 1', write(1), [...run(1), ...run(1, { redelivered: true })]],
  ['1 started again without the mark', write(1), [...run(1), ...run(1, { life: 2 })]],
  ['1 started again under another id', write(1), [...run(1), ...run(1, { ...again, id: 'other' })]],
  ['1 got a wrong answer', ask(1, 3), run(1)],
  ['1 got two different answers', [...ask(1, 2), ...ask(2, 2)], [...run(1), ...run(1, again)]],
  ['1 got no answer', [record('sending', 1, { kind: 'keyed' })], run(1)],
  ['1 failed: no', [record('failed', 1, { error: 'no' })], []],
])('the audit objects that %s', (fault, sent, received) => {
  expect(audit(sent, received).faults).toEqual([fault]);
});
