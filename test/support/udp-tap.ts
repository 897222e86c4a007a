import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { onTestFinished } from 'vitest';

/** Passes one device's datagrams to a mediator on loopback and back, keeping a copy of each. */
export async function tapUdp(mediator: string) {
  const socket = createSocket({ type: 'udp4', recvBufferSize: 4 * 2 ** 20 }).bind(0, '127.0.0.1');
  const mediatorPort = Number(mediator.split(':')[1]);
  const [fromDevice, fromMediator] = [[], []] as Buffer[][];
  let devicePort = 0;
  socket.on('message', (datagram, { port }) => {
    if (port !== mediatorPort) devicePort = port;
    (port === mediatorPort ? fromMediator : fromDevice).push(datagram);
    socket.send(datagram, port === mediatorPort ? devicePort : mediatorPort, '127.0.0.1');
  });
  onTestFinished(() => void socket.close());
  await once(socket, 'listening');
  return { address: `127.0.0.1:${socket.address().port}`, fromDevice, fromMediator };
}
