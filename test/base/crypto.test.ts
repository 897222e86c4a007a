import { createPrivateKey, sign } from 'node:crypto';
import { createRequire } from 'node:module';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { platform } from '../../shared/node/platform.js';

const native = platform.crypto;
const { portableCrypto: portable } = createRequire(import.meta.url)('#portable-crypto');
const hex = (bytes?: Uint8Array) => bytes && Buffer.from(bytes).toString('hex');
const bytesOf = (length: number) => fc.uint8Array({ minLength: length, maxLength: length });
const check = (property, numRuns = 40) => fc.assert(property, { seed: 18, numRuns });
/** A packet's frames start at any offset of a datagram. */
const atOffset = (bytes: Uint8Array, offset: number) => Uint8Array.from([...Array(offset), ...bytes]).subarray(offset);

test('this machine has the addon, so the two implementations are really compared', () => {
  expect([native.implementation, portable.implementation]).toEqual(['native', 'javascript']);
});

test('both hash alike', () => {
  check(
    fc.property(fc.array(fc.oneof(fc.string({ unit: 'binary' }), fc.uint8Array())), bytesOf(32), (parts, key) => {
      expect(hex(portable.sha256(parts))).toBe(hex(native.sha256(parts)));
      expect(hex(portable.hmacSha256(key, String(parts)))).toBe(hex(native.hmacSha256(key, String(parts))));
    }),
  );
});

test('each opens what the other sealed, and neither opens it once a bit has changed', () => {
  const texts = fc.oneof(fc.uint8Array({ maxLength: 200, size: 'max' }), bytesOf(17_000));
  check(
    fc.property(texts, bytesOf(12), bytesOf(32), fc.nat(7), fc.nat(), (plain, nonce, key, offset, spot) => {
      for (const [sealer, opener] of [
        [native, portable],
        [portable, native],
      ]) {
        const sealed = atOffset(new Uint8Array(plain.length + 16), offset);
        sealer.encrypt(sealed, atOffset(plain, 7 - offset), atOffset(nonce, offset), atOffset(key, offset));
        const damaged = Uint8Array.from(sealed);
        damaged[spot % damaged.length] ^= 1;
        expect(opener.decrypt(damaged, nonce, key)).toBeUndefined();
        expect(hex(opener.decrypt(sealed, nonce, key))).toBe(hex(plain));
      }
    }),
  );
  expect(portable.decrypt(new Uint8Array(15), new Uint8Array(12), new Uint8Array(32))).toBeUndefined();
});

test('a handshake is the same, byte for byte, whichever side has which', () => {
  function handshake(first, second, secrets: Uint8Array[]) {
    const [dialler, listener] = [first, second].map((crypto, side) =>
      crypto.startNoise(side === 0, Uint8Array.of(1), crypto.keyPairOf(secrets[side]), () =>
        crypto.keyPairOf(secrets[2 + side]),
      ),
    );
    const said = [dialler, listener, dialler].flatMap((sender, turn) => {
      const message = sender.send(Uint8Array.of(turn));
      return [message, (sender === dialler ? listener : dialler).recv(Uint8Array.from(message))].map(hex);
    });
    expect([hex(dialler.tx), hex(dialler.rx)]).toEqual([hex(listener.rx), hex(listener.tx)]);
    return [...said, hex(dialler.tx), hex(dialler.rs)];
  }
  check(
    fc.property(fc.array(bytesOf(32), { minLength: 4, maxLength: 4 }), (secrets) => {
      const expected = handshake(native, native, secrets);
      expect(handshake(portable, native, secrets)).toEqual(expected);
      expect(handshake(native, portable, secrets)).toEqual(expected);
    }),
    5,
  );
});

test('both derive the same keys, and believe the same signatures', () => {
  check(
    fc.property(bytesOf(32), fc.uint8Array({ minLength: 1 }), (seed, message) => {
      const { publicKey, noiseSecretKey } = native.expandSigningKey(seed);
      const jwk = { kty: 'OKP', crv: 'Ed25519', x: '', d: Buffer.from(seed).toString('base64url') };
      const signature = sign(null, message, createPrivateKey({ key: jwk, format: 'jwk' }));
      expect(Object.values(portable.expandSigningKey(seed)).map(hex)).toEqual([publicKey, noiseSecretKey].map(hex));
      for (const crypto of [native, portable]) {
        expect(hex(crypto.noisePublicKeyOf(publicKey))).toBe(hex(native.keyPairOf(noiseSecretKey).publicKey));
        expect(crypto.isSignedBy(publicKey, message, signature)).toBe(true);
        expect(crypto.isSignedBy(publicKey, message.subarray(1), signature)).toBe(false);
      }
    }),
    5,
  );
});

test('both refuse the same bytes as a public key, one of small order among them', () => {
  const outcome = (crypto, key: Uint8Array) => {
    try {
      return hex(crypto.noisePublicKeyOf(key));
    } catch {
      return 'refused';
    }
  };
  expect([native, portable].map((crypto) => outcome(crypto, new Uint8Array(32)))).toEqual(['refused', 'refused']);
  check(fc.property(bytesOf(32), (key) => outcome(portable, key) === outcome(native, key)));
});
