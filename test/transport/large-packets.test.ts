import { randomBytes } from 'node:crypto';
import { createRequire } from 'node:module';
import { expect, test } from 'vitest';
import { TAG_BYTES } from '../../shared/base/platform.js';
import { openSsl } from '../../shared/node/openssl.js';
import { platform } from '../../shared/node/platform.js';
import { World } from './world.js';

const sodium = createRequire(import.meta.url)('sodium-native');

// Otherwise it would join in at some point among these.
openSsl.load();

test.each([1, 495, 496, 511, 512, 1_174, 16_383, 16_384, 59_969])(
  '%i bytes are sealed as libsodium seals them, and open only unaltered',
  (length) => {
    const [plain, nonce, key] = [randomBytes(length), randomBytes(12), randomBytes(32)];
    const [sealed, expected] = [Buffer.alloc(length + TAG_BYTES), Buffer.alloc(length + TAG_BYTES)];
    platform.crypto.encrypt(sealed, plain, nonce, key);
    sodium.crypto_aead_chacha20poly1305_ietf_encrypt(expected, plain, null, null, nonce, key);
    expect(sealed.equals(expected)).toBe(true);

    for (const at of [0, length - 1, length, sealed.length - 1]) {
      const altered = Buffer.from(sealed);
      altered[at] ^= 1;
      expect(platform.crypto.decrypt(altered, nonce, key)).toBeUndefined();
    }
    expect(platform.crypto.decrypt(sealed, nonce, key).equals(plain)).toBe(true);
  },
);

test('freeing empties a buffer, but not one that shares its memory', () => {
  const [own, shared] = [Buffer.alloc(20_000, 1), Buffer.alloc(20_000, 1)];
  platform.free(own);
  platform.free(shared.subarray(1));
  expect([own.length, shared.length]).toEqual([0, 20_000]);
});

test('messages that a reader keeps outlast the large packets that brought them, through loss and reordering', async () => {
  const world = new World();
  const { near, far } = await world.connect('127.0.0.1');
  Object.assign(world.link, { loss: 0.03, jitterMs: 3, duplication: 0.03 });
  const kept = [];
  far.onMessage = (bytes) => kept.push(bytes);
  const sent = Array.from({ length: 60 }, (_, index) => randomBytes([200_000, 100, 20_000][index % 3]));
  for (const message of sent) near.connection.send(message, 0);
  await world.until(() => kept.length === sent.length);

  expect(world.sent.filter(({ datagram }) => datagram.length > 50_000).length).toBeGreaterThan(20);
  expect(sent.filter((message, index) => !message.equals(kept[index])).length).toBe(0);
});
