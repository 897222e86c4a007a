import { createHash } from 'node:crypto';
import { expect, test } from 'vitest';
import { publicKey } from '../../device/index.js';
import { CONSUMED, fleet, hear } from './fleet.js';

const [P, C] = ['secret of the producer', 'secret of the consumer'];

const producers = {
  plain: {},
  producer: { keys: [{ producer: P }] },
  consumer: { keys: [{ consumer: publicKey(C) }] },
  dual: { keys: [{ producer: P, consumer: publicKey(C) }] },
  impostor: { keys: [{ producer: 'guess' }, { producer: 'guess', consumer: publicKey(C) }] },
  lenient: { keys: [{ producer: P }], allowInsecure: true },
};

test.each<[string, object, string[]]>([
  ['no key', {}, ['plain', 'lenient']],
  ['a producer key', { keys: [{ producer: publicKey(P) }] }, ['producer', 'lenient']],
  ['a consumer key', { keys: [{ consumer: C }] }, ['consumer']],
  ['a dual key', { keys: [{ producer: publicKey(P), consumer: C }] }, ['dual']],
  ['half of a dual key', { keys: [{ producer: publicKey(P), consumer: 'guess' }] }, []],
  ['a hash in place of its secret', { keys: [{ consumer: createHash('sha256').update(C).digest() }] }, []],
  ['two keys', { keys: [{ producer: publicKey(P) }, { consumer: C }] }, ['producer', 'consumer', 'lenient']],
  ['a key and allowInsecure', { keys: [{ consumer: C }], allowInsecure: true }, ['plain', 'consumer', 'lenient']],
])('a subscriber with %s hears its producers only, wherever it moves', async (_name, options, expected) => {
  const { world, sensor, south, east } = await fleet();
  const { device, heard } = await hear(await world.connect({ id: 'panel@south' }), 'true', options);
  const publishEach = async () => {
    for (const [n, keys] of Object.entries(producers)) await sensor.publish({ n }, { ...keys, ...CONSUMED });
  };
  await publishEach();
  expect(south.counters().eventsFromLinks).toBe(expected.length);
  await device.moveIn(east.address);
  await publishEach();
  expect(heard).toEqual([...expected, ...expected]);
});

test("a keyed event that crosses a device's link is not given to its subscription without the key", async () => {
  const { world, sensor } = await fleet();
  const panel = await world.connect({ id: 'panel@south' });
  const [keyed, plain] = [await hear(panel, 'true', { keys: [{ consumer: C }] }), await hear(panel)];
  await sensor.publish({ n: 1 }, { ...producers.consumer, ...CONSUMED });
  expect([keyed.heard, plain.heard]).toEqual([[1], []]);
});

test('a public key is the SHA-256 of the secret, as text or bytes', () => {
  const abc = 'sha256:ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad';
  expect([publicKey('abc'), publicKey(new Uint8Array([97, 98, 99]))]).toEqual([abc, abc]);
});

test.each<[RegExp, object]>([
  [/has to give the secret itself/, { keys: [{ producer: publicKey(P) }] }],
  [/not meant to have the consumer's secret/, { keys: [{ consumer: C }] }],
  [/array of 1 to/, { keys: [] }],
  [/array of 1 to/, { keys: P }],
  [/A key is an object/, { keys: [P] }],
  [/key/, { keys: [null] }],
  [/A key is empty/, { keys: [{}] }],
  [/1 to 1024 bytes/, { keys: [{ producer: '' }] }],
  [/true or false/, { allowInsecure: 'yes' }],
])('a mistake with keys is refused with %s, and no secret is shown', async (message, options) => {
  const { sensor } = await fleet();
  const error = await sensor.publish({ n: 1 }, options).then(undefined, (failure) => failure);
  expect(error).toMatchObject({ code: 'invalid_argument', message: expect.stringMatching(message) });
  expect(error.message).not.toContain('secret of the');
});
