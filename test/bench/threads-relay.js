// Only the part of a mediator that a second thread could take over: it opens each datagram, and answers it sealed.
// Usage: node threads-relay.js inline|worker
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { isMainThread, parentPort, Worker, workerData } from 'node:worker_threads';
import { TAG_BYTES } from '../../dist/shared/base/platform.js';
import { platform } from '../../dist/shared/node/platform.js';

/** More than are ever in flight. */
const SLOTS = 64;
const SLOT_BYTES = 60_000;
const [KEY, NONCE] = [Buffer.alloc(32), Buffer.alloc(12)];

// The threads share the frames, and tell each other only of lengths, once in a turn. Nothing would be cheaper.
const memory = isMainThread ? new SharedArrayBuffer(2 * SLOTS * SLOT_BYTES) : workerData;
const slotIn = (way, count, length) => Buffer.from(memory, (way * SLOTS + (count % SLOTS)) * SLOT_BYTES, length);
const [ARRIVED, ANSWERS] = [0, 1];

/** Resolves to the port, and a function that seals and sends to the peer that was last heard. */
async function listen(opened) {
  const lookup = (address, _options, done) => done(null, address, 4);
  const socket = createSocket({ type: 'udp4', lookup, recvBufferSize: 4 * 2 ** 20 });
  const outgoing = Buffer.alloc(SLOT_BYTES);
  let peer;
  socket.on('message', (datagram, from) => {
    peer = from;
    opened(platform.crypto.decrypt(datagram, NONCE, KEY));
  });
  const listening = once(socket, 'listening');
  socket.bind(0, '127.0.0.1');
  await listening;
  function send(frames) {
    const sealed = outgoing.subarray(0, frames.length + TAG_BYTES);
    platform.crypto.encrypt(sealed, frames, NONCE, KEY);
    socket.send(sealed, peer.port, peer.address);
  }
  return { port: socket.address().port, send };
}

async function relayInline() {
  const { port, send } = await listen((frames) => {
    const answer = slotIn(ANSWERS, 0, frames.length);
    answer.set(frames);
    send(answer);
  });
  return port;
}

async function relayThroughWorker() {
  const worker = new Worker(new URL(import.meta.url), { workerData: memory });
  const [port] = await once(worker, 'message');
  let count = 0;
  worker.on('message', (lengths) => {
    for (const length of lengths) slotIn(ANSWERS, count, length).set(slotIn(ARRIVED, count++, length));
    worker.postMessage(lengths);
  });
  return port;
}

async function work() {
  let [arrived, answered, lengths] = [0, 0, []];
  const { port, send } = await listen((frames) => {
    slotIn(ARRIVED, arrived++, frames.length).set(frames);
    if (lengths.push(frames.length) === 1) setImmediate(() => parentPort.postMessage(lengths.splice(0)));
  });
  parentPort.on('message', (ready) => ready.forEach((length) => send(slotIn(ANSWERS, answered++, length))));
  parentPort.postMessage(port);
}

if (isMainThread) {
  console.log(JSON.stringify({ port: await (process.argv[2] === 'worker' ? relayThroughWorker() : relayInline()) }));
  // Stdin closes when the run is over, however it ends.
  process.stdin.resume().on('end', () => process.exit());
} else await work();
