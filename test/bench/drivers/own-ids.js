// Calls over plain messages: a request is an id and the argument, and a reply is the same id and the answer.
const ID_BYTES = 4;
const REPLY_BYTES = ID_BYTES + 4;
/** A dropped call would otherwise wait for ever. One timer watches all calls, to spare each its own. */
const STALL_MS = 30_000;

export const asBuffer = (bytes) => Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength);

export function replyTo(request, foo) {
  const reply = Buffer.allocUnsafe(REPLY_BYTES);
  reply.writeUInt32LE(request.readUInt32LE(0), 0);
  reply.writeInt32LE(foo(request.toString('utf8', ID_BYTES)), ID_BYTES);
  return reply;
}

/** `call` hands each request to `send`, and resolves when `handleReply` is given the reply. */
export function callsOver(send) {
  const waiting = new Map();
  let nextId = 0;
  let idAtLastLook = 0;
  setInterval(() => {
    const [oldest] = waiting.keys();
    if (oldest < idAtLastLook) throw new Error(`Call ${oldest} got no answer in ${STALL_MS / 1_000} s.`);
    idAtLastLook = nextId;
  }, STALL_MS).unref();
  return {
    call: (op) =>
      new Promise((resolve) => {
        const request = Buffer.allocUnsafe(ID_BYTES + Buffer.byteLength(op));
        request.writeUInt32LE(nextId, 0);
        request.write(op, ID_BYTES);
        waiting.set(nextId++, resolve);
        send(request);
      }),
    handleReply(reply) {
      const id = reply.readUInt32LE(0);
      // At least once allows a reply to come twice.
      waiting.get(id)?.(reply.readInt32LE(ID_BYTES));
      waiting.delete(id);
    },
  };
}
