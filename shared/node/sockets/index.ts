export { EsperantoError } from '../../base/errors.js';
export { type DatagramPacket, DatagramSocket } from './datagram-socket.js';
export type { SocketOptions } from './options.js';
export { ServerSocket } from './server-socket.js';
export { Socket } from './socket.js';
export type { SocketStatus } from './status.js';
