let nowhere: InstanceType<typeof MessageChannel>['port1'] | undefined;

/**
 * Gives back a buffer's memory at once, and leaves the buffer and all views of it empty. V8 starts a full collection
 * for every 64 MiB of buffers, and with bulk traffic those can cost more than the encryption does.
 * A buffer that is only part of its memory, such as one from a pool, is left alone.
 */
export function free({ buffer, byteLength }: Uint8Array): void {
  if (!(buffer instanceof ArrayBuffer) || buffer.byteLength !== byteLength) return;
  if (nowhere === undefined) {
    nowhere = new MessageChannel().port1;
    nowhere.close();
  }
  try {
    // A closed port takes what is transferred to it, and drops it. Node 20 has no `ArrayBuffer.prototype.transfer`.
    nowhere.postMessage(undefined, [buffer]);
  } catch {
    // Node does not let some memory be transferred. The collector will see to it.
  }
}
