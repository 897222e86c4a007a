export { EsperantoError } from '../platform/errors.js';
export { type DatagramPacket, DatagramSocket } from './sockets/datagram-socket.js';
export type { SocketOptions } from './sockets/options.js';
export { ServerSocket } from './sockets/server-socket.js';
export { Socket } from './sockets/socket.js';
export type { SocketStatus } from './sockets/status.js';
