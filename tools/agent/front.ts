// The agent's gRPC server: who may call it, in what order their calls count, and how each ends.
import { createServer, type Server as Listener, type Socket } from 'node:net';
import type { FileDescriptorProto } from '@bufbuild/protobuf/wkt';
import {
  type sendUnaryData,
  Server,
  ServerCredentials,
  ServerInterceptingCall,
  type ServerInterceptor,
  type ServerUnaryCall,
  type ServerWritableStream,
  type StatusObject,
} from '@grpc/grpc-js';
import { GrpcServices } from '../../mediator/links/grpc-services.js';
import { EsperantoError, invalid, messageOf } from '../../shared/base/errors.js';
import type { Logger } from '../../shared/base/log.js';
import { asBuffer } from '../../shared/node/platform.js';
import type { LocalAddress } from './addresses.js';
import { statusOf } from './failures.js';
import { type Terms, termsIn } from './metadata.js';
import { type Outlet, type Route, type Rpc, whenAborted } from './rpc.js';
import { listenOn } from './sockets.js';
import type { Token } from './token.js';

const MOST_CONNECTIONS = 1_024;
/** A connection that has not shown the token by then makes room for others. */
const STRANGER_MS = 10_000;
const TCP_KEEPALIVE_MS = 10_000;
const LAST_WORDS_MS = 1_000;
/** Clients round a timeout up, by as much as 4%, so their own timer may ring this much before the deadline here. */
const DEADLINE_SLACK = { share: 0.05, leastMs: 5, mostForfeitedMs: 250 } as const;

const STOPPING = new EsperantoError('unavailable', 'The agent is stopping.', { mayHaveRun: true });
const NO_TOKEN = new EsperantoError(
  'unauthenticated',
  'This address needs the agent\'s token. Send it as the metadata "authorization: Bearer TOKEN".',
);

export interface FrontOptions {
  readonly routes: readonly Route[];
  /** For reflection and health. */
  readonly files: readonly FileDescriptorProto[];
  readonly token: Token | undefined;
  readonly largestMessageBytes: number;
  readonly log: Logger;
}

type GrpcCall = ServerUnaryCall<Uint8Array, Uint8Array> | ServerWritableStream<Uint8Array, Uint8Array>;

export class Front {
  readonly services: GrpcServices;
  readonly #options: FrontOptions;
  readonly #listeners: Listener[] = [];
  readonly #connections = new Map<Socket, Server>();
  readonly #open = new Set<OpenRpc>();
  readonly #waitersByKey = new Map<string, number>();

  constructor(options: FrontOptions) {
    this.#options = options;
    this.services = new GrpcServices(options.files);
  }

  /** Ours, because gRPC's own listener neither sets a socket's mode nor tells which connection a call came on. */
  listen(address: LocalAddress, signal: AbortSignal): Promise<LocalAddress> {
    const options = { noDelay: true, keepAlive: true, keepAliveInitialDelay: TCP_KEEPALIVE_MS };
    const listener = createServer(options, (socket) => this.#accept(socket, 'path' in address));
    listener.maxConnections = MOST_CONNECTIONS;
    listener.once('listening', () =>
      listener.on('error', (error) => this.#options.log.warn({ cause: error.message }, 'Cannot take a connection.')),
    );
    this.#listeners.push(listener);
    return listenOn(listener, address, signal);
  }

  /** Ends the calls that are open, and frees the addresses. */
  async close(): Promise<void> {
    for (const listener of this.#listeners) listener.close();
    for (const rpc of this.#open) rpc.stop();
    const timer = setTimeout(() => this.#connections.forEach((_, socket) => socket.destroy()), LAST_WORDS_MS);
    const closings = [...this.#connections].map(([socket, server]) => {
      server.tryShutdown(() => {});
      return new Promise((resolve) => socket.once('close', resolve));
    });
    await Promise.all(closings);
    clearTimeout(timer);
  }

  #accept(socket: Socket, isOwners: boolean): void {
    const { routes, largestMessageBytes } = this.#options;
    const server = new Server({
      interceptors: isOwners ? [inOrder()] : [this.#guard(socket), inOrder()],
      'grpc.max_receive_message_length': largestMessageBytes,
      'grpc.enable_channelz': 0,
    });
    for (const route of routes) {
      const handle = (call: GrpcCall, respond: sendUnaryData<Uint8Array>): void =>
        void this.#answer(route, call, respond, socket, isOwners);
      server.register<Uint8Array, Uint8Array>(route.path, handle, asBuffer, (bytes) => bytes, route.type);
    }
    this.services.addTo(server, { isStranger: false });
    this.#connections.set(socket, server);
    socket.once('close', () => {
      this.#connections.delete(socket);
      server.forceShutdown();
    });
    server.createConnectionInjector(ServerCredentials.createInsecure()).injectConnection(socket);
  }

  /** Checks each call before a byte of its request is read. */
  #guard(socket: Socket): ServerInterceptor {
    const eviction = setTimeout(() => socket.destroy(), STRANGER_MS);
    socket.once('close', () => clearTimeout(eviction));
    return (_, call) =>
      new ServerInterceptingCall(call, {
        start: (start) =>
          start({
            onReceiveMetadata: (metadata, next) => {
              const [authorization] = metadata.get('authorization');
              if (this.#options.token?.admits(authorization) !== true) return call.sendStatus(statusOf(NO_TOKEN));
              clearTimeout(eviction);
              next(metadata);
            },
          }),
      });
  }

  async #answer(
    route: Route,
    call: GrpcCall,
    respond: sendUnaryData<Uint8Array>,
    socket: Socket,
    isOwners: boolean,
  ): Promise<void> {
    const fail = (failure: StatusObject): void =>
      void ('write' in call && route.type !== 'unary' ? call.emit('error', failure) : respond(failure));
    let rpc: OpenRpc | undefined;
    try {
      const terms = termsIn(call.metadata, route.terms, route.path.slice(route.path.lastIndexOf('/') + 1));
      this.#open.add((rpc = new OpenRpc(call, terms, { socket, isOwners, fail, waitersByKey: this.#waitersByKey })));
      if (route.type === 'unary') {
        const response = await route.handle(call.request, rpc);
        if (rpc.end()) respond(null, response);
      } else if ('write' in call) {
        await route.handle(call.request, rpc, outletOf(call, rpc.abandoned));
        if (rpc.end()) call.end();
      }
    } catch (error) {
      if (rpc?.end() !== false) fail(statusOf(this.#explained(error, route)));
    } finally {
      if (rpc !== undefined) this.#open.delete(rpc);
    }
  }

  #explained(error: unknown, { path }: Route): EsperantoError {
    if (error instanceof EsperantoError) return error;
    this.#options.log.error({ path, cause: error instanceof Error ? error.stack : messageOf(error) }, 'A call failed.');
    return new EsperantoError('internal', messageOf(error), { mayHaveRun: true });
  }
}

interface Surroundings {
  readonly socket: Socket;
  readonly isOwners: boolean;
  readonly fail: (failure: StatusObject) => void;
  /** How many open calls have each key, on all connections. */
  readonly waitersByKey: Map<string, number>;
}

class OpenRpc implements Rpc {
  readonly terms: Terms;
  readonly timeoutMs: number | undefined;
  readonly isOwners: boolean;
  hasDied = false;
  readonly #abandoning = new AbortController();
  readonly #givingUp = new AbortController();
  readonly #cancelling = new AbortController();
  readonly #fail: Surroundings['fail'];
  readonly #waitersByKey: Surroundings['waitersByKey'];
  #isOver = false;

  constructor(call: GrpcCall, terms: Terms, { socket, isOwners, fail, waitersByKey }: Surroundings) {
    this.terms = terms;
    this.isOwners = isOwners;
    this.#fail = fail;
    this.#waitersByKey = waitersByKey;
    this.#countWaiter(1);
    const deadline = Number(call.getDeadline());
    const leftMs = Math.max(0, deadline - Date.now());
    const slackMs = DEADLINE_SLACK.leastMs + leftMs * DEADLINE_SLACK.share;
    if (deadline !== Infinity) this.timeoutMs = Math.max(0, leftMs - Math.min(slackMs, DEADLINE_SLACK.mostForfeitedMs));
    // gRPC says `cancelled` whatever has ended the call. A client resets the stream in the same way at its deadline as
    // when it cancels, and the time tells nothing: the request may have lain unread for any part of its deadline.
    call.once('cancelled', () => {
      if (!this.end()) return;
      const { key } = terms.options;
      this.hasDied = !socket.readable || !socket.writable;
      if (!this.hasDied && (key === undefined || !waitersByKey.has(key))) {
        this.#givingUp.abort();
        if (deadline === Infinity) this.#cancelling.abort();
      }
      this.#abandoning.abort();
    });
  }

  get abandoned(): AbortSignal {
    return this.#abandoning.signal;
  }

  get givenUp(): AbortSignal {
    return this.#givingUp.signal;
  }

  get cancelled(): AbortSignal {
    return this.#cancelling.signal;
  }

  /** Returns false if it had ended already. */
  end(): boolean {
    if (this.#isOver) return false;
    this.#isOver = true;
    this.#countWaiter(-1);
    return true;
  }

  #countWaiter(change: 1 | -1): void {
    const { key } = this.terms.options;
    if (key === undefined) return;
    const count = (this.#waitersByKey.get(key) ?? 0) + change;
    if (count === 0) this.#waitersByKey.delete(key);
    else this.#waitersByKey.set(key, count);
  }

  stop(): void {
    if (!this.end()) return;
    this.#fail(statusOf(STOPPING));
    this.#abandoning.abort();
  }
}

function outletOf(stream: ServerWritableStream<Uint8Array, Uint8Array>, abandoned: AbortSignal): Outlet<Uint8Array> {
  const wakers: (() => void)[] = [];
  const wake = (): void => wakers.splice(0).forEach((waker) => waker());
  stream.on('drain', wake);
  void whenAborted(abandoned).then(wake);
  return {
    get isFull() {
      return stream.writableNeedDrain;
    },
    write(response, written) {
      if (stream.writable) stream.write(response, (error: unknown) => error || written?.());
    },
    room: () =>
      new Promise((resolve) => (stream.writableNeedDrain && !abandoned.aborted ? wakers.push(resolve) : resolve())),
  };
}

/** A small request is whole before a large one that was sent first. This has each wait for those that began before it. */
function inOrder(): ServerInterceptor {
  const queue = new Set<{ run?: () => void }>();
  const advance = (): void => {
    for (const place of queue) {
      if (place.run === undefined) return;
      queue.delete(place);
      place.run();
    }
  };
  return ({ requestStream }, call) => {
    if (requestStream) return new ServerInterceptingCall(call);
    const place: { run?: () => void } = {};
    return new ServerInterceptingCall(call, {
      start: (start) =>
        start({
          onReceiveMetadata(metadata, next) {
            // grpc-js keeps a timeout in 32 bits, and would end such a call at once as overdue.
            if (Number(call.getDeadline()) < Date.now() - LAST_WORDS_MS)
              return call.sendStatus(statusOf(invalid('The deadline is over 24 days away. Give a nearer one.')));
            queue.add(place);
            next(metadata);
          },
          onReceiveHalfClose(next) {
            place.run = next;
            advance();
          },
          onCancel: () => queue.delete(place) && advance(),
        }),
    });
  };
}
