import { isIPv6 } from 'node:net';
import { type ChannelOptions, Client, type ClientDuplexStream, type ServiceError, status } from '@grpc/grpc-js';
import { type Endpoint, formatEndpoint } from '../../shared/base/endpoint.js';
import { EsperantoError, systemCodeOf } from '../../shared/base/errors.js';
import type { Membership } from '../../shared/base/identity.js';
import { asBuffer, systemClock } from '../../shared/node/platform.js';
import { type Entrant, race } from '../../shared/transport/carrier-choice.js';
import { CHANNEL_OPTIONS, type GrpcStream, LINK_PATH, unchanged } from './grpc-stream.js';
import { DiallingCredentials, lacksCredentials } from './link-tls.js';

const HEAD_START_MS = 250;
/** OpenSSL's codes for an answer that is not TLS. */
const NOT_TLS = ['ERR_SSL_WRONG_VERSION_NUMBER', 'ERR_SSL_PACKET_LENGTH_TOO_LONG'];
const WHICH_PORT = 'A mediator takes links on the port after its --listen port.';

// Each call has its own channel, to an IP address, so gRPC's reconnect backoff and name cache never come into play.
const CLIENT_OPTIONS: ChannelOptions = {
  ...CHANNEL_OPTIONS,
  // Channels otherwise share connections, and a redial would land on the one that has just gone silent.
  'grpc.use_local_subchannel_pool': 1,
  'grpc.enable_http_proxy': 0,
  'grpc.enable_retries': 0,
};

/** Gives a stream a call to the first of a name's addresses at which a mediator speaks. Returns the way to drop it. */
export function dial(
  endpoints: readonly Endpoint[],
  stream: GrpcStream,
  membership: Membership | undefined,
): () => void {
  const [only, ...others] = endpoints;
  if (only !== undefined && others.length === 0) return new Call(only, membership).carry(stream);
  const causes = new Array<EsperantoError | undefined>();
  // A connection alone would not do: a standby accepts one, and hangs up. A mediator that serves speaks unasked.
  const entrants = endpoints.map((endpoint, index): Entrant<Call> => (won, failed) => {
    const call = new Call(endpoint, membership);
    call.onAnswer = () => won(call);
    call.onEnd = (cause) => {
      causes[index] = cause;
      call.drop();
      failed();
    };
    return () => call.drop();
  });
  let drop = race(
    systemClock,
    HEAD_START_MS,
    entrants,
  )(
    (call) => (drop = call.carry(stream)),
    () => stream.release(causes.find((cause) => cause && cause.code !== 'unavailable') ?? causes.find(Boolean)),
  );
  return () => drop();
}

/** One gRPC call to one IP address, on a connection of its own. */
class Call {
  onAnswer: (() => void) | undefined;
  onEnd: ((cause: EsperantoError | undefined) => void) | undefined;
  readonly #address: string;
  readonly #credentials: DiallingCredentials;
  readonly #client: Client;
  readonly #duplex: ClientDuplexStream<Uint8Array, Buffer>;
  #isAnswered = false;

  constructor(endpoint: Endpoint, membership: Membership | undefined) {
    const address = (this.#address = formatEndpoint(endpoint));
    this.#credentials = new DiallingCredentials(membership, address);
    this.#client = new Client(
      `${isIPv6(endpoint.host) ? 'ipv6' : 'ipv4'}:${address}`,
      this.#credentials,
      CLIENT_OPTIONS,
    );
    this.#duplex = this.#client.makeBidiStreamRequest(LINK_PATH, asBuffer, unchanged);
    // The headers of the answer come before its first frame.
    this.#duplex.once('metadata', () => {
      this.#isAnswered = true;
      this.onAnswer?.();
    });
    let cause: EsperantoError | undefined;
    // The error overtakes frames that have arrived but are not yet read; `end` follows them.
    this.#duplex.on('error', (error: ServiceError) => (cause = this.#explain(error)));
    this.#duplex.on('end', () => this.onEnd?.(cause)).resume();
  }

  /** Returns the way to drop the call. */
  carry(stream: GrpcStream): () => void {
    const identify = (): void => (stream.authenticates ? stream.settle(this.#credentials.verdict) : undefined);
    this.onEnd = (cause) => stream.release(cause);
    stream.attach(this.#duplex);
    if (this.#isAnswered) identify();
    else this.onAnswer = identify;
    return () => this.drop();
  }

  drop(): void {
    this.onAnswer = this.onEnd = undefined;
    this.#duplex.cancel();
    this.#client.close();
    this.#credentials.abandon();
  }

  /** gRPC has one code for every failure to connect, so the cause is told from how far the connection got. */
  #explain(error: ServiceError): EsperantoError {
    const address = this.#address;
    const { socket, tlsFailure } = this.#credentials;
    if (NOT_TLS.includes(systemCodeOf(tlsFailure) ?? '')) return lacksCredentials(address);
    const isForeign = !this.#isAnswered && (error.code === status.UNIMPLEMENTED || (socket?.bytesRead ?? 0) > 0);
    const message =
      socket === undefined
        ? `Nothing listens on TCP ${address}, or no route leads there. ${WHICH_PORT}`
        : isForeign && tlsFailure === undefined
          ? `What listens on TCP ${address} does not speak gRPC as a mediator does, and may be a port for devices or admin. ${WHICH_PORT}`
          : `The connection to ${address} failed: ${error.message.replace(/\s+/g, ' ')}`;
    return new EsperantoError('unavailable', message, { cause: error });
  }
}
