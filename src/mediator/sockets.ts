import { lookup } from 'node:dns/promises';
import { once } from 'node:events';
import type { Server } from 'node:net';
import { formatEndpoint, isLoopback, type Endpoint } from '../platform/endpoint.js';
import { EsperantoError, messageOf, quote, systemCodeOf } from '../platform/errors.js';

/** Looks a host up anew, and refuses it unless it is this machine. `what` names the setting in the error. */
export async function resolveLoopback(endpoint: Endpoint, what: string): Promise<Endpoint> {
  const subject = `${what} is ${quote(formatEndpoint(endpoint))}`;
  const found = await lookup(endpoint.host, { all: true }).catch((error: unknown) => {
    throw new EsperantoError('unavailable', `${subject}, whose host cannot be found. Check its spelling.`, {
      cause: error,
    });
  });
  const loopback = found.filter(({ address }) => isLoopback(address));
  // Listeners and diallers must agree on one of the two addresses that `localhost` has.
  const host = (loopback.find(({ family }) => family === 4) ?? loopback[0])?.address;
  if (host !== undefined) return { host, port: endpoint.port };
  throw new EsperantoError(
    'permission_denied',
    `${subject}, which is not a loopback address. A mediator authenticates nobody, so it serves and dials ` +
      'loopback only. Use 127.0.0.1 or [::1].',
  );
}

/** Starts a TCP server, and returns where it listens. `option` names the setting that chose the port. */
export async function listenOn(server: Server, endpoint: Endpoint, option: string): Promise<Endpoint> {
  try {
    await once(server.listen(endpoint.port, endpoint.host), 'listening');
  } catch (error) {
    const code = systemCodeOf(error);
    const cause = code === 'EADDRINUSE' ? 'the port is in use' : (code ?? messageOf(error));
    throw new EsperantoError(
      'unavailable',
      `Cannot listen on TCP ${formatEndpoint(endpoint)}: ${cause}. Choose another address with --${option}.`,
      { cause: error },
    );
  }
  // Failing to accept one connection, as when out of file descriptors, must not end the process.
  server.on('error', () => {});
  const bound = server.address();
  return { host: endpoint.host, port: typeof bound === 'object' && bound !== null ? bound.port : endpoint.port };
}
