// Linux's segmentation offload for UDP (udp(7)): many datagrams to or from one peer in one system call.
import type { Socket } from 'node:dgram';
import type { Endpoint } from '../base/endpoint.js';
import { Foreign, type Libraries } from './ffi.js';

const SOL_UDP = 17;
const UDP_SEGMENT = 103;
const UDP_GRO = 104;
const SOCKADDR_BYTES = { v4: 16, v6: 28 } as const;

export interface Offload {
  /** From now on, datagrams of one peer may arrive end to end as one. All but the last are then of one size. */
  mergeArrivals(socket: Socket): void;
  /**
   * Sends `train` cut into datagrams of `segmentBytes`. Returns false, with nothing sent, if the kernel, the interface
   * or the route to this peer will not cut it, or the socket is full. A connected socket needs no `to`.
   */
  send(socket: Socket, train: Uint8Array, segmentBytes: number, to: Endpoint | undefined): boolean;
}

/** Node keeps it under a symbol of its own. Every system call refuses -1. */
function descriptorOf(socket: Socket): number {
  const key = Object.getOwnPropertySymbols(socket).find(({ description }) => description === 'state symbol');
  const state: unknown = key && Reflect.get(socket, key);
  const handle: unknown = Reflect.get(Object(state), 'handle');
  const descriptor: unknown = Reflect.get(Object(handle), 'fd');
  return typeof descriptor === 'number' ? descriptor : -1;
}

function declare(c: Libraries): Offload {
  const setsockopt = c.func('int setsockopt(int socket, int level, int name, void *value, uint32_t length)');
  const sendto = c.func('long sendto(int socket, void *bytes, size_t length, int flags, void *to, uint32_t toLength)');
  const parse = {
    v4: c.func('int uv_ip4_addr(const char *host, int port, void *address)'),
    v6: c.func('int uv_ip6_addr(const char *host, int port, void *address)'),
  };
  const [option, address] = [new Int32Array(1), Buffer.allocUnsafeSlow(SOCKADDR_BYTES.v6)];
  const set = (descriptor: number, name: number, value: number): boolean => {
    option[0] = value;
    return setsockopt(descriptor, SOL_UDP, name, option, option.byteLength) === 0;
  };
  return {
    mergeArrivals: (socket) => void set(descriptorOf(socket), UDP_GRO, 1),
    send(socket, train, segmentBytes, to) {
      const family = to?.host.includes(':') === true ? 'v6' : 'v4';
      if (to !== undefined && parse[family](to.host, to.port, address) !== 0) return false;
      const descriptor = descriptorOf(socket);
      if (!set(descriptor, UDP_SEGMENT, segmentBytes)) return false;
      const sent = sendto(descriptor, train, train.length, 0, to ? address : null, to ? SOCKADDR_BYTES[family] : 0);
      // Left on, it would also cut up the large datagrams that Node sends.
      set(descriptor, UDP_SEGMENT, 0);
      return sent > 0;
    },
  };
}

export const offload = new Foreign(declare);
