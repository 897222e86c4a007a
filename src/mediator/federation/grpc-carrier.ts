import { createServer, isIPv6, type Socket } from 'node:net';
import {
  Client,
  credentials as grpcCredentials,
  Server,
  ServerCredentials,
  type ChannelOptions,
  type ServerDuplexStream,
  type ServiceError,
} from '@grpc/grpc-js';
import { asBuffer } from '../../platform/bytes.js';
import { formatEndpoint, parseEndpoint, type Endpoint } from '../../platform/endpoint.js';
import { EsperantoError, messageOf } from '../../platform/errors.js';
import type { Credentials, Membership } from '../../platform/identity/identity.js';
import { Federation } from '../../tuple/gen/federation_pb.js';
import { checkDialable, listenOn, resolveHost } from '../sockets.js';
import { Doorway } from './doorway.js';
import { GrpcServices } from './grpc-services.js';
import { GrpcStream } from './grpc-stream.js';
import { DiallingCredentials, lacksCredentials, type Verdict } from './link-tls.js';
import { LINK_FRAME_BYTES, type LinkCarrier, type LinkStream } from './links.js';
import { WINDOW_BYTES } from './pieces.js';

const LINK_PATH = `/${Federation.typeName}/${Federation.method.link.name}`;
const MOST_CONNECTIONS = 4_096;
/** What OpenSSL says of an answer that is not TLS. */
const NOT_TLS = /wrong version number|packet length too long/;
const WHICH_PORT = 'A mediator takes links on the port after its --listen port.';

const COMMON_OPTIONS: ChannelOptions = {
  'grpc.max_receive_message_length': LINK_FRAME_BYTES,
  'grpc-node.flow_control_window': WINDOW_BYTES,
  'grpc.enable_channelz': 0,
  // Links have faster pings of their own. These clear away connections that no link watches any more.
  'grpc.keepalive_time_ms': 30_000,
  'grpc.keepalive_timeout_ms': 60_000,
};
const SERVER_OPTIONS: ChannelOptions = { ...COMMON_OPTIONS, 'grpc.max_connection_idle_ms': 30_000 };
// Each dial has its own channel, to an IP address, so gRPC's reconnect backoff and name cache never come into play.
const CLIENT_OPTIONS: ChannelOptions = {
  ...COMMON_OPTIONS,
  // Channels otherwise share connections, and a redial would land on the one that has just gone silent.
  'grpc.use_local_subchannel_pool': 1,
  'grpc.enable_http_proxy': 0,
  'grpc.enable_retries': 0,
};

/** Frames are already in their wire form. */
const unchanged = (frame: Buffer): Buffer => frame;

export interface GrpcCarrierOptions {
  /** Where others find us, if that is not where we listen. Its port 0 stands for ours. */
  readonly advertise?: Endpoint | undefined;
  /** Allows dialling beyond loopback. */
  readonly anyAddress?: boolean;
  readonly credentials?: Credentials | undefined;
}

/** Carries each link as one gRPC stream on a connection of its own, under mutual TLS if it has credentials. */
export class GrpcCarrier implements LinkCarrier {
  accept: ((stream: LinkStream) => void) | undefined;
  readonly services = new GrpcServices();
  // Ours, because gRPC's own listener reports a port in use on the console and cannot drop its connections.
  readonly #listener = createServer({ noDelay: true });
  readonly #sockets = new Set<Socket>();
  readonly #streams = new Set<GrpcStream>();
  readonly #options: GrpcCarrierOptions;
  #local: Endpoint;
  #address = '';
  #drained: (() => void) | undefined;
  #closing: Promise<void> | undefined;

  static async listen(endpoint: Endpoint, options: GrpcCarrierOptions = {}): Promise<GrpcCarrier> {
    const { advertise } = options;
    const carrier = new GrpcCarrier(endpoint, options);
    const local = await listenOn(carrier.#listener, endpoint, 'federation');
    carrier.#local = local;
    carrier.#address = formatEndpoint({ host: advertise?.host ?? local.host, port: advertise?.port || local.port });
    return carrier;
  }

  private constructor(endpoint: Endpoint, options: GrpcCarrierOptions) {
    this.#options = options;
    this.#local = endpoint;
    const doorway = new Doorway(options.credentials, {
      entered: (socket, verdict) => this.#serveConnection(socket, verdict),
      turnedAway: (cause) => {
        const stream = this.#track(() => {});
        this.accept?.(stream);
        stream.release(cause);
      },
    });
    this.#listener.maxConnections = MOST_CONNECTIONS;
    this.#listener.on('connection', (socket) => {
      this.#sockets.add(socket);
      socket.once('close', () => this.#sockets.delete(socket));
      doorway.receive(socket);
    });
  }

  get local(): Endpoint {
    return this.#local;
  }

  get address(): string {
    return this.#address;
  }

  dial(address: string): LinkStream {
    let hangUp: (() => void) | undefined;
    const stream = this.#track(() => hangUp?.());
    const connect = async (): Promise<void> => {
      const what = "A mediator's address";
      const endpoint = await resolveHost(parseEndpoint(address, what), what, this.#options.anyAddress ?? false);
      checkDialable(endpoint, what);
      if (this.#closing !== undefined) throw new EsperantoError('unavailable', 'This mediator is stopping.');
      if (!stream.released) hangUp = call(endpoint, stream, this.#options.credentials?.());
    };
    connect().catch((error: unknown) =>
      stream.release(error instanceof EsperantoError ? error : new EsperantoError('unavailable', messageOf(error))),
    );
    return stream;
  }

  /** Lets the last frames leave, then frees the port and every connection. */
  close(): Promise<void> {
    return (this.#closing ??= this.#shutDown());
  }

  async #shutDown(): Promise<void> {
    this.accept = undefined;
    const stopped = new Promise((resolve) => this.#listener.close(resolve));
    if (this.#streams.size > 0) {
      await new Promise<void>((resolve) => {
        this.#drained = resolve;
        for (const stream of this.#streams) stream.hangUp(undefined);
      });
    }
    for (const socket of this.#sockets) socket.destroy();
    await stopped;
  }

  /** A server for each connection ties its calls to its verdict: gRPC itself hides an expired certificate. */
  #serveConnection(socket: Socket, verdict: Verdict | undefined): void {
    const server = new Server(SERVER_OPTIONS);
    const serve = (call: ServerDuplexStream<Buffer, Uint8Array>): void => this.#serve(call, verdict);
    server.register(LINK_PATH, serve, asBuffer, unchanged, 'bidi');
    this.services.addTo(server, { isStranger: verdict instanceof EsperantoError });
    // Any TLS is already under the socket.
    server.createConnectionInjector(ServerCredentials.createInsecure()).injectConnection(socket);
    socket.once('close', () => server.forceShutdown());
  }

  #serve(call: ServerDuplexStream<Buffer, Uint8Array>, verdict: Verdict | undefined): void {
    const stream = this.#track(() => {});
    const broke = (): void => stream.release(new EsperantoError('unavailable', 'The connection broke.'));
    // gRPC says `cancelled` at the end of every call, also of one that ended well.
    call.on('cancelled', broke).on('error', broke);
    call.on('end', () => stream.hangUp(undefined));
    stream.attach(call);
    if (this.accept === undefined) stream.close();
    else this.accept(stream);
    if (verdict !== undefined) stream.settle(verdict);
  }

  #track(onReleased: () => void): GrpcStream {
    const stream = new GrpcStream(this.#options.credentials !== undefined, () => {
      onReleased();
      this.#streams.delete(stream);
      if (this.#streams.size === 0) this.#drained?.();
    });
    this.#streams.add(stream);
    return stream;
  }
}

/** Opens a connection for a stream, and returns the way to drop it. */
function call(endpoint: Endpoint, stream: GrpcStream, membership: Membership | undefined): () => void {
  const address = formatEndpoint(endpoint);
  const target = `${isIPv6(endpoint.host) ? 'ipv6' : 'ipv4'}:${address}`;
  const tls = membership && new DiallingCredentials(membership, address);
  const client = new Client(target, tls ?? grpcCredentials.createInsecure(), CLIENT_OPTIONS);
  const duplex = client.makeBidiStreamRequest(LINK_PATH, asBuffer, unchanged);
  // The headers of the answer come before its first frame.
  if (tls !== undefined) duplex.once('metadata', () => stream.settle(tls.verdict));
  let cause: EsperantoError | undefined;
  // The error overtakes frames that have arrived but are not yet read; `end` follows them.
  duplex.on('error', (error: ServiceError) => (cause = explain(error, address)));
  duplex.on('end', () => stream.release(cause));
  stream.attach(duplex);
  return () => {
    duplex.cancel();
    client.close();
    tls?.abandon();
  };
}

function explain(error: ServiceError, address: string): EsperantoError {
  if (NOT_TLS.test(error.message)) return lacksCredentials(address);
  const message = error.message.includes('ECONNREFUSED')
    ? `Nothing listens on TCP ${address}. ${WHICH_PORT}`
    : error.message.includes('Protocol error')
      ? `What listens on TCP ${address} does not speak gRPC, and may be a port for devices or admin. ${WHICH_PORT}`
      : `The connection to ${address} failed: ${error.message.replace(/\s+/g, ' ')}`;
  return new EsperantoError('unavailable', message, { cause: error });
}
