import { describe, expect, test } from 'vitest';
import { FINISH, HELLO, isPacket } from '../../shared/transport/packets.js';
import { texts, World } from './world.js';

const ELSEWHERE = { host: '10.9.9.9', port: 9 };

describe.each([
  ['UDP', false],
  ['a stream', true],
])('over %s', (_, overStream) => {
  /** A connection that has carried one message in its finish and one in a packet, and all that the mediator got. */
  async function recorded() {
    const world = Object.assign(new World(), { streams: overStream, drops: () => overStream });
    const mediator = world.addMediator('10.0.0.1');
    const tape = [];
    const { receive } = mediator.carrier;
    const tap = { holds: false };
    mediator.carrier.receive = (datagram, from) => {
      tape.push(Buffer.from(datagram));
      if (!tap.holds) receive(datagram, from);
    };
    const device = world.addDevice([mediator.endpoint]);
    await world.until(() => device.ends.length > 0);
    const [near] = device.ends;
    for (const text of ['first', 'second']) {
      near.connection.send(Buffer.from(text), 0);
      await world.run(100);
    }
    const [far] = mediator.ends;
    const home = far.connection.remote;
    expect(home.overStream === true).toBe(overStream);
    const play = (datagram, from = ELSEWHERE) => receive(Buffer.from(datagram), from);
    return { world, mediator, counters: mediator.listener.counters, device, near, far, home, tape, tap, play };
  }

  test.each([
    ['hello', ([kind]) => kind === HELLO],
    ['finish', ([kind]) => kind === FINISH],
    ['packet', isPacket],
  ])('a replayed %s is counted and dropped, and moves no path', async (_, isOfKind) => {
    const { world, mediator, counters, far, home, tape, play } = await recorded();
    play(tape.findLast(isOfKind));
    expect([counters.replayed, counters.malformed, far.connection.remote]).toEqual([1, 0, home]);
    await world.run(100);
    expect(mediator.ends.map(texts)).toEqual([['first', 'second']]);
  });

  test('a packet from before a change of key is still a replay', async () => {
    const { world, counters, far, home, tape, play } = await recorded();
    const packet = tape.at(-1);
    await world.run(140_000);
    play(packet);
    expect(counters).toMatchObject({ peerRekeys: 1, replayed: 1, malformed: 0 });
    expect([texts(far), far.connection.remote]).toEqual([['first', 'second'], home]);
  });

  test.each([100, 11_000])('a whole session, replayed %i ms after its end, opens nothing', async (ms) => {
    const { world, mediator, counters, device, home, tape, play } = await recorded();
    device.manager.close();
    await world.run(ms);
    const session = [...tape];
    for (const datagram of session) play(datagram, home);
    await world.run(100);
    expect(mediator.ends.map(texts)).toEqual([['first', 'second']]);
    // Once the id is forgotten the hello starts a new handshake, which the old finish does not fit.
    expect(counters).toMatchObject(ms < 10_000 ? { replayed: 1, malformed: 0 } : { replayed: 0, malformed: 1 });
    expect(counters.strays).toBeGreaterThanOrEqual(session.length - 2);
  });

  test('a new packet that is altered in any byte is counted and dropped, and the true one still arrives', async () => {
    const { world, counters, near, far, home, tape, tap, play } = await recorded();
    tap.holds = true;
    const before = tape.length;
    near.connection.send(Buffer.from('third'), 0);
    await world.until(() => tape.length > before);
    const packet = tape[before];
    for (let at = 0; at < packet.length; at++) play(packet.with(at, packet[at] ^ 1));
    // An altered id names no connection.
    expect(counters).toMatchObject({ malformed: packet.length - 6, strays: 6, replayed: 0, peerRekeys: 0 });
    expect([texts(far), far.connection.remote]).toEqual([['first', 'second'], home]);
    play(packet, home);
    expect(texts(far)).toEqual(['first', 'second', 'third']);
  });
});

test('a device counts and drops replayed and altered packets too', async () => {
  const world = new World();
  const { mediator, device, near, far } = await world.connect();
  far.connection.send(Buffer.from('once'), 0);
  await world.run(100);
  const { datagram, to } = world.sent.findLast(({ from }) => from.host === mediator.endpoint.host);
  for (const copy of [datagram, datagram.with(20, datagram[20] ^ 1)]) world.deliver(copy, mediator.endpoint, to);
  expect(device.manager.counters).toMatchObject({ replayed: 1, malformed: 1 });
  expect(texts(near)).toEqual(['once']);
});
