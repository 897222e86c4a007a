import { EventEmitter } from 'node:events';
import { type ByteReader, MalformedError } from '../../base/bytes.js';
import { EsperantoError } from '../../base/errors.js';
import { systemClock } from '../platform.js';
import type { Connection } from '../../transport/connection.js';
import { OPEN, readMessages, Session } from './session.js';
import { checkOptions, type Settings, type SocketOptions } from './options.js';
import { MOST_PEERS, Port } from './connections.js';
import { acceptSocket, type Socket } from './socket.js';

/** How long a new connection has to name its stream. */
const OPEN_WAIT_MS = 10_000;
/** Sockets that nobody has taken yet. */
const BACKLOG_SOCKETS = 512;

const ignore = (): void => {};

/** Accepts `Socket`s. Each goes to the `connection` listeners if there are any, and otherwise to `for await`. */
export class ServerSocket extends EventEmitter<{ connection: [Socket]; close: [] }> implements AsyncIterable<Socket> {
  /** Where it listens, as `IP:PORT`. */
  readonly address: string;
  readonly #port: Port;
  readonly #settings: Settings;
  readonly #streams = new Map<string, { readonly session: Session; attempt: number }>();
  readonly #backlog = new Set<Socket>();
  readonly #takers: (() => void)[] = [];
  #closing: Promise<void> | undefined;
  #drained: (() => void) | undefined;

  /** With port 0 the system picks one. */
  static async listen(address: string, options: SocketOptions = {}): Promise<ServerSocket> {
    const settings = checkOptions(options, 'ServerSocket.listen');
    return new ServerSocket(await Port.open(address, settings), settings);
  }

  private constructor(port: Port, settings: Settings) {
    super();
    this.address = port.address;
    this.#port = port;
    this.#settings = settings;
    port.accept = (connection) => {
      const timer = systemClock.after(OPEN_WAIT_MS, () => connection.close());
      const first = (type: number, fields: ByteReader): void => {
        timer.cancel();
        if (type !== OPEN) throw new MalformedError('the first message does not open a stream');
        this.#open(connection, fields.string(), fields.varint(), fields.byte() !== 0);
      };
      readMessages(connection, first, () => timer.cancel());
    };
    // Sockets that came before the first listener go to it.
    EventEmitter.prototype.on.call(this, 'newListener', () => queueMicrotask(() => this.#offer()));
  }

  /** Ends when the server closes. Leaving the loop does not close it. */
  async *[Symbol.asyncIterator](): AsyncGenerator<Socket, void> {
    while (this.#closing === undefined) {
      const [socket] = this.#backlog;
      if (socket === undefined) await new Promise<void>((resolve) => this.#takers.push(resolve));
      else yield this.#take(socket);
    }
  }

  /** Accepts no more sockets. Resolves, and frees the port, once those already handed out have closed. */
  close(): Promise<void> {
    return (this.#closing ??= this.#shutDown());
  }

  async #shutDown(): Promise<void> {
    for (const socket of this.#backlog) socket.destroy();
    for (const wake of this.#takers.splice(0)) wake();
    if (this.#streams.size > 0) await new Promise<void>((resolve) => (this.#drained = resolve));
    this.#port.close();
    this.emit('close');
  }

  #open(connection: Connection, id: string, attempt: number, resuming: boolean): void {
    const known = this.#streams.get(id);
    if (known !== undefined) {
      // A connection that the dialler has since replaced can still be the last to get here.
      if (attempt <= known.attempt) return connection.close();
      known.attempt = attempt;
      return known.session.attach(connection, () => this.address);
    }
    const refusal = this.#refusal(resuming);
    if (refusal !== undefined) return connection.close(refusal);
    const session = new Session(systemClock, this.#settings.lingerMs);
    const socket = acceptSocket(session, this.#settings);
    this.#streams.set(id, { session, attempt });
    session.released = () => {
      this.#streams.delete(id);
      this.#backlog.delete(socket);
      if (this.#streams.size === 0) this.#drained?.();
    };
    session.attach(connection, () => this.address);
    // Until someone has the socket, nobody can listen for its errors.
    this.#backlog.add(socket.on('error', ignore));
    queueMicrotask(() => this.#offer());
  }

  #refusal(resuming: boolean): EsperantoError | undefined {
    const server = `The server at ${this.address}`;
    if (resuming) {
      const causes = 'it is another server, has restarted, or has given the stream up';
      return new EsperantoError('data_loss', `${server} cannot resume the stream: ${causes}. Connect again.`);
    }
    if (this.#closing !== undefined) return new EsperantoError('aborted', `${server} is closing. Try another.`);
    if (this.#streams.size < MOST_PEERS && this.#backlog.size < BACKLOG_SOCKETS) return undefined;
    return new EsperantoError('resource_exhausted', `${server} has no room for another socket. Try again later.`);
  }

  #offer(): void {
    for (const socket of this.#backlog) {
      if (this.listenerCount('connection') > 0) this.emit('connection', this.#take(socket));
      else this.#takers.shift()?.();
    }
  }

  #take(socket: Socket): Socket {
    this.#backlog.delete(socket);
    return socket.off('error', ignore);
  }
}
