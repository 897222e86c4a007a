// What encryption costs in JavaScript, beside the native addon. The two take turns, and the median round counts.
import { randomBytes } from 'node:crypto';
import { createRequire } from 'node:module';
import { platform } from '../../dist/shared/node/platform.js';

// Otherwise OpenSSL would take over the larger packets from the addon.
process.env.ESPERANTO_NO_FFI = '1';

const ROUNDS = 9;
const ROUND_MS = 200;
const { portableCrypto } = createRequire(import.meta.url)('#portable-crypto');
const [key, nonce] = [randomBytes(32), randomBytes(12)];

function packet(bytes) {
  const [plain, sealed] = [randomBytes(bytes), Buffer.alloc(bytes + 16)];
  return (crypto) => {
    crypto.encrypt(sealed, plain, nonce, key);
    crypto.decrypt(sealed, nonce, key);
  };
}

function handshake(crypto) {
  const newKeys = () => crypto.keyPairOf(randomBytes(32));
  const [dialler, listener] = [true, false].map((isFirst) => crypto.startNoise(isFirst, nonce, newKeys(), newKeys));
  listener.recv(dialler.send(nonce));
  dialler.recv(listener.send(nonce));
  listener.recv(dialler.send(nonce));
}

function microsecondsOf(work, crypto) {
  const startMs = performance.now();
  let count = 0;
  for (; performance.now() - startMs < ROUND_MS; count++) work(crypto);
  return (1000 * (performance.now() - startMs)) / count;
}

const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];
const rows = {};
const works = { 'seal and open 100 B': packet(100), 'seal and open 1,200 B': packet(1_200), handshake };
for (const [name, work] of Object.entries(works)) {
  const rounds = Array.from({ length: ROUNDS }, () =>
    [platform.crypto, portableCrypto].map((crypto) => microsecondsOf(work, crypto)),
  );
  const [native, javascript] = [0, 1].map((side) => median(rounds.map((round) => round[side])));
  rows[name] = {
    'addon, µs': +native.toFixed(1),
    'JavaScript, µs': +javascript.toFixed(1),
    ratio: +(javascript / native).toFixed(1),
  };
}
console.table(rows);
