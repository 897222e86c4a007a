import { createServer, type Socket } from 'node:net';
import type { DescFile } from '@bufbuild/protobuf';
import type { FileDescriptorProto } from '@bufbuild/protobuf/wkt';
import { type ChannelOptions, Server, ServerCredentials, type ServerDuplexStream } from '@grpc/grpc-js';
import { type Endpoint, formatEndpoint, isWildcard, parseEndpoint } from '../../shared/base/endpoint.js';
import { EsperantoError, messageOf } from '../../shared/base/errors.js';
import type { Credentials } from '../../shared/base/identity.js';
import { ownAddresses } from '../../shared/node/every-address.js';
import { asBuffer } from '../../shared/node/platform.js';
import { Federation } from '../../shared/protocol/gen/federation_pb.js';
import { dial } from './grpc-dial.js';
import { GrpcServices } from './grpc-services.js';
import { CHANNEL_OPTIONS, GrpcStream, LINK_PATH, unchanged } from './grpc-stream.js';
import { LinkAcceptor } from './link-acceptor.js';
import type { Verdict } from './link-tls.js';
import type { LinkCarrier, LinkStream } from './links.js';
import { checkDialable, listenOn, resolveAll } from './sockets.js';

const MOST_CONNECTIONS = 4_096;
const SERVER_OPTIONS: ChannelOptions = { ...CHANNEL_OPTIONS, 'grpc.max_connection_idle_ms': 30_000 };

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
  readonly services = new GrpcServices(withImports(Federation.file));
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
    const acceptor = new LinkAcceptor(options.credentials, {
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
      acceptor.receive(socket);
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
      const all = await resolveAll(parseEndpoint(address, what), what, this.#options.anyAddress ?? false);
      for (const endpoint of all) checkDialable(endpoint, what);
      // A name for a whole federation includes this mediator, which would be the quickest to answer.
      const others = all.filter((endpoint) => !this.#listensAt(endpoint));
      if (this.#closing !== undefined) throw new EsperantoError('unavailable', 'This mediator is stopping.');
      if (!stream.released) hangUp = dial(others.length > 0 ? others : all, stream, this.#options.credentials?.());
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

  #listensAt({ host, port }: Endpoint): boolean {
    const local = this.#local;
    return port === local.port && (isWildcard(local.host) ? ownAddresses().includes(host) : host === local.host);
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

function withImports({ proto, dependencies }: DescFile): FileDescriptorProto[] {
  return [...dependencies.flatMap(withImports), proto];
}
