import type { Socket } from 'node:dgram';
import { LARGEST_DATAGRAM_BYTES } from './datagram.js';

/**
 * Memory for outgoing UDP datagrams. The system nearly always copies a datagram within `send`, so the next can be made
 * in the same place: fresh memory for each costs page faults, and brings on full garbage collections.
 */
export class SendMemory {
  #slab = Buffer.allocUnsafeSlow(0);
  #start = 0;
  #end = 0;

  take(bytes: number): Buffer {
    if (this.#start + bytes > this.#slab.length) {
      this.#slab = Buffer.allocUnsafeSlow(LARGEST_DATAGRAM_BYTES);
      this.#start = 0;
    }
    this.#end = this.#start + bytes;
    return this.#slab.subarray(this.#start, this.#end);
  }

  /** A socket that had to queue the datagram reads it later, so that memory is left to it. */
  handleSent(socket: Pick<Socket, 'getSendQueueCount'> | undefined): void {
    if (socket !== undefined && socket.getSendQueueCount() > 0) this.#start = this.#end;
  }
}
