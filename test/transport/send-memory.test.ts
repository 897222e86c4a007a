import { expect, test } from 'vitest';
import { SendMemory } from '../../shared/node/network.js';

const keepingUp = { getSendQueueCount: () => 0 };
const queueing = { getSendQueueCount: () => 1 };

test('a datagram that has left gives its memory to the next', () => {
  const memory = new SendMemory();
  const first = memory.take(60_000).fill(1);
  memory.handleSent(keepingUp);
  memory.take(60_000).fill(2);
  expect(new Set(first)).toEqual(new Set([2]));
});

test('datagrams that wait in a socket are not written over', () => {
  const memory = new SendMemory();
  const sizes = [1_200, 40, 50_000, 9_000, 60_000, 1_200];
  const waiting = sizes.map((size, index) => {
    memory.take(100).fill(255);
    memory.handleSent(keepingUp);
    const datagram = memory.take(size).fill(index);
    memory.handleSent(queueing);
    return datagram;
  });
  expect(waiting.map((datagram) => [datagram.length, ...new Set(datagram)])).toEqual(sizes.map((size, i) => [size, i]));
});
