import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Command } from 'commander';
import { afterEach, expect, test, vi } from 'vitest';
import { addSimCommand } from '../../tools/cli/sim.js';
import { parseScenario } from '../../tools/sim/scenario/load.js';
import { runVirtual } from '../../tools/sim/virtual/run-virtual.js';
import { Kind } from '../../shared/protocol/gen/pdu_pb.js';
import { type Offer, StreamOrder } from '../../shared/protocol/intake.js';
import { ROOT } from '../support/paths.js';

type Receiver = StreamOrder<Offer>;
const { offer } = StreamOrder.prototype;

/** Makes a receiver believe that a tuple is next in line, whatever it has or has not admitted before. */
function offerBlindly(receiver: Receiver, item: Offer) {
  receiver.restore(item.tuple.route.streamKey, {
    mark: item.tuple.seq - 1,
    open: [],
    unhandled: [],
    expiresAtMs: item.expiresAtMs,
  });
  offer.call(receiver, item);
}

/** Replaces how every receiver takes in tuples. `isCopy` says that it has been offered this one before. */
function plant(take: (receiver: Receiver, item: Offer, isCopy: boolean) => void) {
  const seen = new Map<Receiver, Set<string>>();
  vi.spyOn(StreamOrder.prototype, 'offer').mockImplementation(function (this: Receiver, item) {
    const isCopy = seen.get(this)?.has(item.tuple.id) ?? false;
    seen.set(this, (seen.get(this) ?? new Set<string>()).add(item.tuple.id));
    take(this, item, isCopy);
  });
}

afterEach(() => {
  process.exitCode = undefined;
  vi.restoreAllMocks();
});

const example = (name: string) => join(ROOT, 'examples/scenarios', name);
const play = (name: string, seed?: number) =>
  runVirtual(parseScenario(readFileSync(example(name), 'utf8'), name, seed));

test('the same seed gives the same trace, and another seed another', async () => {
  const [first, again, other] = await Promise.all([5, 5, 6].map((seed) => play('handover.yaml', seed)));
  expect(first).toMatchObject({ examples: [], ok: true, counts: { sent: 930, ran: 930 } });
  expect(first.counts.handovers).toBeGreaterThan(4);
  expect(again).toEqual(first);
  expect(other.digest).not.toBe(first.digest);
});

test('the warehouse keeps its promises', async () => {
  expect(await play('warehouse.yaml')).toMatchObject({ examples: [], ok: true });
});

test('a bad day of radio, disk, clock and power faults breaks no promise', async () => {
  expect(await play('bad-day.yaml')).toMatchObject({ examples: [], ok: true });
});

test('a ring routes round a failed link and a dead mediator', async () => {
  expect(await play('ring.yaml')).toMatchObject({ examples: [], ok: true, counts: { failed: 0, undeliverable: 0 } });
});

test('visitors reach each other while their homes are down', async () => {
  const verdict = await play('local-first.yaml');
  expect(verdict).toMatchObject({ examples: [], ok: true });
  expect(verdict.counts.localCalls).toBeGreaterThan(100);
});

test('with deduplication broken, the checker fails and the command exits with 1', async () => {
  // Only one-way calls: a request would be answered twice, and the outbox's invariant would stop the run first.
  plant((receiver, item, isCopy) => {
    offer.call(receiver, item);
    if (!isCopy && item.tuple.route.kind === Kind.ONEWAY && item.tuple.seq % 5 === 0) offerBlindly(receiver, item);
  });
  const write = vi.spyOn(process.stdout, 'write').mockReturnValue(true);
  const program = new Command();
  addSimCommand(program);
  await program.parseAsync(['sim', example('handover.yaml'), '--seed', '7', '--json'], { from: 'user' });
  const verdict = JSON.parse(String(write.mock.calls[0][0]));
  expect(verdict).toMatchObject({ seed: 7, ok: false });
  expect(verdict.counts.repeated).toBeGreaterThan(0);
  expect(process.exitCode).toBe(1);
});

test('with ordering broken, the checker fails', async () => {
  /** Lets each tenth tuple be overtaken by the next, and offers the two with `offerSwapped`. */
  function playWithOvertaking(offerSwapped: typeof offerBlindly) {
    const held = new Map<string, Offer>();
    plant((receiver, item, isCopy) => {
      const { seq, route } = item.tuple;
      const overtaken = held.get(route.streamKey);
      if (!isCopy && seq % 10 === 5) return void held.set(route.streamKey, item);
      if (isCopy || overtaken === undefined) return offer.call(receiver, item);
      held.delete(route.streamKey);
      for (const swapped of [item, overtaken]) offerSwapped(receiver, swapped);
      receiver.restore(route.streamKey, { mark: seq, open: [], unhandled: [], expiresAtMs: item.expiresAtMs });
    });
    return play('handover.yaml', 5);
  }
  expect(await playWithOvertaking((receiver, item) => offer.call(receiver, item))).toMatchObject({ ok: true });
  const verdict = await playWithOvertaking(offerBlindly);
  expect(verdict).toMatchObject({ ok: false, counts: { lost: 0, repeated: 0 } });
  expect(verdict.counts.outOfOrder).toBeGreaterThan(0);
});
