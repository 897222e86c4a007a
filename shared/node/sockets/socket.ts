import { Duplex } from 'node:stream';
import { randomName } from '../../base/random.js';
import { systemClock, systemRandom } from '../platform.js';
import { Dialler, requireDialler } from './connections.js';
import { beginMessage, OPEN, Session } from './session.js';
import { checkOptions, parseAddresses, type Settings, type SocketOptions } from './options.js';
import type { SocketStatus } from './status.js';

/** How a `ServerSocket` reaches the constructor, which is not public. */
export let acceptSocket: (session: Session, settings: Settings) => Socket;

/** A stream of bytes that survives changes of network. Besides a `Duplex`'s events it emits `status`. */
export class Socket extends Duplex {
  readonly #session: Session;
  readonly #timeoutMs: number;
  readonly #dialler: Dialler | undefined;

  static {
    acceptSocket = (session, settings) => new Socket(session, settings, undefined);
  }

  /** Connects to a `ServerSocket`. Several addresses are several ways to the same one. */
  static async connect(address: string | readonly string[], options: SocketOptions = {}): Promise<Socket> {
    const [endpoints, settings] = [parseAddresses(address), checkOptions(options, 'Socket.connect')];
    const session = new Session(systemClock, settings.lingerMs);
    const id = randomName(systemRandom) + randomName(systemRandom);
    let attempt = 0;
    let established = false;
    const dialler = new Dialler(endpoints, settings, session.status, {
      connected(connection, local) {
        connection.send(beginMessage(OPEN).string(id).varint(++attempt).byte(Number(established)).finish(), 0);
        session.attach(connection, local);
      },
      refused: (cause) => session.fail(cause),
    });
    session.released = () => dialler.close();
    // Made first, because bytes can arrive in the very packet that establishes the link.
    const socket = new Socket(session, settings, dialler);
    const ignore = (): void => {};
    socket.on('error', ignore);
    try {
      await session.status.established(settings.timeoutMs);
    } catch (error) {
      socket.destroy();
      throw error;
    }
    if (socket.errored !== null) throw socket.errored;
    established = true;
    return socket.off('error', ignore);
  }

  private constructor(session: Session, { timeoutMs }: Settings, dialler: Dialler | undefined) {
    super({ allowHalfOpen: true });
    this.#session = session;
    this.#timeoutMs = timeoutMs;
    this.#dialler = dialler;
    session.status.changed = (status) => this.emit('status', status);
    session.reader = { push: (bytes) => this.push(bytes), failed: (cause) => this.destroy(cause) };
  }

  get status(): SocketStatus {
    return this.#session.status.current;
  }

  /** Drops the link and stops dialling. The stream goes on after `moveIn`, unless it is written to meanwhile. */
  async moveOut(): Promise<void> {
    requireDialler(this.#dialler).moveOut();
  }

  /** Connects again, by way of `address` if given. */
  async moveIn(address?: string): Promise<void> {
    await requireDialler(this.#dialler).moveIn(address);
  }

  override _read(): void {
    this.#session.resume();
  }

  override _write(bytes: Buffer, _encoding: BufferEncoding, done: (error?: Error) => void): void {
    const session = this.#session;
    if (session.status.state === 'connected') return session.write(bytes, done);
    session.status.established(this.#timeoutMs).then(() => session.write(bytes, done), done);
  }

  override _writev(chunks: { chunk: Buffer }[], done: (error?: Error) => void): void {
    this._write(Buffer.concat(chunks.map(({ chunk }) => chunk)), 'binary', done);
  }

  override _final(done: () => void): void {
    this.#session.end(done);
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    // Reading to the end with `for await` destroys a stream, perhaps before the peer has confirmed our last bytes.
    if (!this.#session.isWindingDown) this.#session.abort();
    done(error);
  }
}
