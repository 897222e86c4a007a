import { lookup } from 'node:dns/promises';
import { once } from 'node:events';
import type { Server } from 'node:net';
import { type Endpoint, formatEndpoint, isLoopback, isWildcard } from '../../shared/base/endpoint.js';
import { EsperantoError, messageOf, quote, systemCodeOf } from '../../shared/base/errors.js';
import { compareText } from '../../shared/base/text.js';

/** Where others can tell devices to find a mediator that listens at `listen`. Unknown for every address and no name. */
export function deviceAddressOf(listen: Endpoint, advertise: Endpoint | undefined): string | undefined {
  const host = isLoopback(listen.host) ? listen.host : (advertise?.host ?? listen.host);
  return isWildcard(host) ? undefined : formatEndpoint({ host, port: listen.port });
}

/** The one of a host's addresses to listen on. */
export async function resolveHost(endpoint: Endpoint, what: string, anyAddress: boolean): Promise<Endpoint> {
  return (await resolveAll(endpoint, what, anyAddress))[0];
}

/** Looks a host up anew. Unless `anyAddress`, it must be this machine. `what` names the setting in the error. */
export async function resolveAll(
  endpoint: Endpoint,
  what: string,
  anyAddress: boolean,
): Promise<[Endpoint, ...Endpoint[]]> {
  const subject = `${what} is ${quote(formatEndpoint(endpoint))}`;
  const found = await lookup(endpoint.host, { all: true }).catch((error: unknown) => {
    throw new EsperantoError('unavailable', `${subject}, whose host cannot be found. Check its spelling.`, {
      cause: error,
    });
  });
  const allowed = found.filter(({ address }) => anyAddress || isLoopback(address));
  // Name servers shuffle their answers, and mediators that all join one name must meet at one of its addresses.
  allowed.sort((one, other) => one.family - other.family || compareText(one.address, other.address));
  const [first, ...rest] = [...new Set(allowed.map(({ address }) => address))].map((host) => ({ ...endpoint, host }));
  if (first !== undefined) return [first, ...rest];
  throw new EsperantoError(
    'permission_denied',
    `${subject}, which is not a loopback address. Without credentials a mediator authenticates nobody, so it ` +
      'serves and dials loopback only. Make a realm with "esperanto realm init DIR", issue credentials with ' +
      '"esperanto realm issue DIR --mediator DOMAIN --out FILE" and pass --credentials FILE; ' +
      'or use --insecure on a network where you trust everyone.',
  );
}

/** Refuses an address to dial that names no machine. */
export function checkDialable(endpoint: Endpoint, what: string): void {
  if (!isWildcard(endpoint.host)) return;
  throw new EsperantoError(
    'invalid_argument',
    `${what} is ${quote(formatEndpoint(endpoint))}, which names no machine. A mediator that listens on every ` +
      'address is dialled under one of them: give that one, and start that mediator with --advertise HOST.',
  );
}

/** Starts a TCP server, and returns where it listens. `option` names the setting that chose the port. */
export async function listenOn(server: Server, endpoint: Endpoint, option: string): Promise<Endpoint> {
  try {
    await once(server.listen(endpoint.port, endpoint.host), 'listening');
  } catch (error) {
    const code = systemCodeOf(error);
    const cause = code === 'EADDRINUSE' ? 'the port is in use' : (code ?? messageOf(error));
    const remedy =
      code === 'EADDRINUSE'
        ? `By default a mediator takes three ports in a row, from that of --listen. Move --listen, or set --${option}.`
        : `Choose another address with --${option}.`;
    throw new EsperantoError('unavailable', `Cannot listen on TCP ${formatEndpoint(endpoint)}: ${cause}. ${remedy}`, {
      cause: error,
    });
  }
  // Failing to accept one connection, as when out of file descriptors, must not end the process.
  server.on('error', () => {});
  const bound = server.address();
  return { host: endpoint.host, port: typeof bound === 'object' && bound !== null ? bound.port : endpoint.port };
}
