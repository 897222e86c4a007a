// What both ends of a WebSocket agree on, whichever platform each is on.
import { type Endpoint, formatEndpoint } from '../base/endpoint.js';
import { EsperantoError } from '../base/errors.js';

/** Names the framing alone. The hello inside has the wire's version, so that a peer of another is told why it is refused. */
export const STREAM_PROTOCOL = 'ncsocks.1';
/** Beyond this much unsent, a stream drops datagrams as a router would, and congestion control slows down. */
export const STREAM_BUFFER_BYTES = 256 * 1024;

/**
 * The codes with which a mediator closes a stream that it refuses, before reading any of it. A browser hides an HTTP
 * status from its page, but shows these.
 */
export const STREAM_REFUSALS = { origin: 4001, proxy: 4002 } as const;

/** An HTTP server answered, but opened no stream. */
export class UpgradeError extends EsperantoError {
  constructor(message: string) {
    super('unavailable', message);
  }
}

export function streamUrlOf({ host, port, url }: Endpoint): string {
  // A URL has no room for the zone of an IPv6 address.
  return url ?? `ws://${formatEndpoint({ host: host.replace(/%.*/, ''), port })}/ncsocks`;
}

/** Why a stream ended, as `Carrier.unreachable` takes it. */
export function describeStreamEnd(code: number, to: Endpoint, origin = ''): string | EsperantoError {
  const refuse = (cause: string): EsperantoError =>
    new EsperantoError('permission_denied', `The mediator at ${formatEndpoint(to)} ${cause}`);
  if (code === STREAM_REFUSALS.origin)
    return refuse(`does not admit pages from this origin. Start it with --allow-origin ${origin}`);
  if (code !== STREAM_REFUSALS.proxy) return 'the WebSocket closed';
  return refuse('has no credentials, and so admits nobody through a proxy. Start it with --credentials or --insecure.');
}
