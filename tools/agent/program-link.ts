// The agent's connection to a program's gRPC server. It speaks HTTP/2 itself, because a gRPC client reports a
// connection that broke just as it does a handler that answered UNAVAILABLE, and sends calls again of its own accord.
import { lstatSync, statSync } from 'node:fs';
import { type ClientHttp2Session, connect, constants, type IncomingHttpHeaders } from 'node:http2';
import { createConnection, type Socket } from 'node:net';
import { unescape } from 'node:querystring';
import { status } from '@grpc/grpc-js';
import type { Clock, Timer } from '../../shared/base/clock.js';
import { messageOf, systemCodeOf } from '../../shared/base/errors.js';
import type { Logger } from '../../shared/base/log.js';
import { formatLocalAddress, type LocalAddress } from './addresses.js';
import { DETAILS_KEY } from './failures.js';
import type { Program } from './offers.js';

const RETRY_MS = { first: 50, longest: 1_000 } as const;
const GREETING_MS = 10_000;
/** HTTP/2 numbers a connection's calls in 31 bits. */
const LAST_STREAM = 2 ** 30;
/** What any HTTP/2 library takes, and what the protocol counts for each field besides its text. */
const HEADERS = { mostBytes: 65_535, fieldBytes: 32 } as const;
/** A flag for compression, and the length. */
const PREFIX_BYTES = 5;
/** A server that is shutting down ends its calls with these, too. */
const DOUBTFUL: readonly number[] = [status.UNAVAILABLE, status.CANCELLED];
/** A header that is too large fills at least one frame. */
const JAM = { leastBytes: 16 * 1024, checkMs: 500 } as const;

export interface ProgramTerms {
  readonly address: LocalAddress;
  readonly concurrency: number;
  readonly pipelined: boolean;
}

export interface LinkHost {
  readonly clock: Clock;
  readonly log: Logger;
  readonly largestMessageBytes: number;
}

export interface ProgramRequest {
  /** The same each time that a call is sent. */
  readonly id: string;
  readonly path: string;
  readonly headers: Readonly<Record<string, string>>;
  readonly body: Uint8Array;
  readonly timeoutMs: number | undefined;
  /** Cancels it. `ended` is then not called. */
  readonly signal: AbortSignal;
  started(): void;
  /** `retryAfter` is the trailer of that name, as the program wrote it. */
  ended(reply: ProgramReply, retryAfter?: string): void;
}

/** The trailer with which a handler gives its call back. */
export const RETRY_AFTER_KEY = 'esperanto-retry-after';

export type ProgramReply =
  | { readonly kind: 'returned'; readonly body: Uint8Array }
  | { readonly kind: 'failed'; readonly code: number; readonly message: string; readonly details?: string }
  /** What came back was no answer of a gRPC server. */
  | { readonly kind: 'garbled'; readonly message: string }
  | { readonly kind: 'lost'; readonly mayHaveStarted: boolean };

/** Connects when calls are waiting, and tries again for as long as they are. For a service's member it always does. */
export class ProgramLink implements Program {
  readonly #host: LinkHost;
  #terms: ProgramTerms;
  /** The one for new calls. Older ones last until their calls have ended. */
  #connection: Connection | undefined;
  #ready: (() => void) | undefined;
  #tellPresence: ((isUp: boolean) => void) | undefined;
  #pause: Timer | undefined;
  #pauseMs: number = RETRY_MS.first;
  #jammedCalls: ReadonlySet<string> = new Set();
  readonly #slowMethods = new Set<string>();
  #isKnownDown = false;
  #isClosed = false;

  constructor(host: LinkHost, terms: ProgramTerms) {
    this.#host = host;
    this.#terms = terms;
  }

  get isReady(): boolean {
    return this.#connection?.isUsable === true;
  }

  get concurrency(): number {
    return this.#terms.concurrency;
  }

  get pipelined(): boolean {
    return this.#terms.pipelined;
  }

  summon(ready: () => void): void {
    this.#ready = ready;
    this.#connectIfWanted();
  }

  /** From now on it stays connected, and says when the program is found to be up or down. */
  attend(tell: (isUp: boolean) => void): void {
    this.#tellPresence = tell;
    if (this.#isKnownDown) tell(false);
    this.#connectIfWanted();
  }

  holdsUp(method: string): void {
    if (this.#slowMethods.has(method)) return;
    this.#slowMethods.add(method);
    this.#host.log.warn(
      { program: formatLocalAddress(this.#terms.address), method },
      'Calls wait behind a slow handler. To let them run beside it, have it send its initial metadata as it starts.',
    );
  }

  /** The program has said where it is, so it is worth trying at once. */
  redirect(terms: ProgramTerms): void {
    if (formatLocalAddress(terms.address) !== formatLocalAddress(this.#terms.address)) this.#connection?.retire();
    this.#terms = terms;
    this.#pause?.cancel();
    [this.#pause, this.#pauseMs] = [undefined, RETRY_MS.first];
    this.#connectIfWanted();
  }

  /** Only while it is ready. */
  send(request: ProgramRequest): void {
    this.#connection?.send(request, () => (this.#pauseMs = RETRY_MS.first));
  }

  /** Calls that the program has may still finish. */
  close(): void {
    this.#isClosed = true;
    this.#pause?.cancel();
    this.#connection?.retire();
  }

  /** Whoever still has calls waiting summons the program again. */
  #callBack(): void {
    const ready = this.#ready;
    this.#ready = undefined;
    ready?.();
  }

  #connectIfWanted(): void {
    const isWanted = this.#ready !== undefined || this.#tellPresence !== undefined;
    if (!isWanted || this.#connection !== undefined || this.#pause !== undefined || this.#isClosed) return;
    const { clock, log } = this.#host;
    const program = formatLocalAddress(this.#terms.address);
    this.#connection = new Connection(this.#host, this.#terms.address, {
      greeted: () => {
        if (this.#isKnownDown) log.info({ program }, 'The program is up.');
        this.#isKnownDown = false;
        this.#tellPresence?.(true);
        this.#callBack();
      },
      jammed: (ids) => {
        const before = this.#jammedCalls;
        this.#jammedCalls = new Set(ids);
        return before;
      },
      retired: (cause) => {
        this.#connection = undefined;
        if (this.#isClosed) return;
        if (cause !== undefined && !this.#isKnownDown)
          log.warn({ program, cause }, 'The program is down. Its calls wait.');
        this.#isKnownDown ||= cause !== undefined;
        if (this.#isKnownDown) this.#tellPresence?.(false);
        // The pause also lets every call of the old connection come back, so that they go again in their order.
        this.#pause = clock.after(this.#pauseMs, () => {
          this.#pause = undefined;
          this.#callBack();
          this.#connectIfWanted();
        });
        this.#pauseMs = Math.min(2 * this.#pauseMs, RETRY_MS.longest);
      },
    });
  }
}

interface ConnectionOwner {
  greeted(): void;
  /** Is told the calls that were open at a jam, and returns those of the jam before. */
  jammed(ids: readonly string[]): ReadonlySet<string>;
  /** It takes no more calls. There is a cause if it never took any. */
  retired(cause: string | undefined): void;
}

class Connection {
  #state: 'greeting' | 'open' | 'retired' = 'greeting';
  readonly #host: LinkHost;
  readonly #owner: ConnectionOwner;
  readonly #session: ClientHttp2Session | undefined;
  readonly #socket: Socket | undefined;
  readonly #greetingTimer: Timer;
  /** Calls that wait to hear whether the program is still there. */
  #doubts: ((isThere: boolean) => void)[] = [];
  /** Each open call, with the way to end it. */
  readonly #calls = new Map<ProgramRequest, (reply: ProgramReply) => void>();
  #jamTimer: Timer | undefined;
  #readWhenSound = 0;

  constructor(host: LinkHost, address: LocalAddress, owner: ConnectionOwner) {
    this.#host = host;
    this.#owner = owner;
    const objection = objectionTo(address);
    const silence = 'It has not greeted as a gRPC server does.';
    this.#greetingTimer = host.clock.after(objection ? 0 : GREETING_MS, () => this.retire(objection ?? silence));
    if (objection !== undefined) return;
    // A frozen program never hangs up, and must not keep the agent from exiting.
    const socket = (this.#socket = createConnection({ ...address, noDelay: true }).unref());
    const session = (this.#session = connect('http://localhost', {
      createConnection: () => socket,
      // Node's own limits are below those of a device's calls. The program's concurrency bounds the memory.
      maxSessionMemory: Number.MAX_SAFE_INTEGER,
      maxSendHeaderBlockLength: Number.MAX_SAFE_INTEGER,
    }));
    session.once('remoteSettings', () => {
      const lateObjection = objectionTo(address);
      if (this.#state !== 'greeting' || lateObjection !== undefined) return this.retire(lateObjection);
      this.#greetingTimer.cancel();
      this.#state = 'open';
      owner.greeted();
    });
    session.on('goaway', () => this.retire());
    session.on('error', (error) => this.retire(messageOf(error)));
    session.on('close', () => this.retire('It hung up.'));
  }

  /** Node marks a session before it says a word of it. */
  get isUsable(): boolean {
    return this.#state === 'open' && this.#session?.closed === false && !this.#session.destroyed;
  }

  retire(cause?: string): void {
    const was = this.#state;
    if (was === 'retired') return;
    this.#state = 'retired';
    this.#greetingTimer.cancel();
    if (was === 'greeting') this.#session?.destroy();
    else this.#session?.close();
    this.#owner.retired(was === 'greeting' ? cause : undefined);
    this.#settleDoubts(false);
  }

  send(request: ProgramRequest, answered: () => void): void {
    const { path, headers, body, timeoutMs, signal } = request;
    const fields = {
      ':method': 'POST',
      ':scheme': 'http',
      ':authority': 'localhost',
      ':path': path,
      'content-type': 'application/grpc',
      te: 'trailers',
      ...(timeoutMs !== undefined && { 'grpc-timeout': grpcTimeout(timeoutMs) }),
      ...headers,
    };
    const session = this.#session;
    if (session === undefined) return;
    const excess = excessOf(fields, session.remoteSettings.maxHeaderListSize);
    if (excess !== undefined) return request.ended(excess);
    const stream = session.request(fields);
    if ((stream.id ?? 0) > LAST_STREAM) this.retire();
    const chunks: Buffer[] = [];
    let bytes = 0;
    let isOver = false;
    let trailers: IncomingHttpHeaders | undefined;
    const end = (reply?: ProgramReply): void => {
      if (isOver) return;
      isOver = true;
      this.#calls.delete(request);
      signal.removeEventListener('abort', cancel);
      // A server may answer before it has read the request.
      if (!stream.closed && (reply === undefined || !stream.writableFinished || trailers === undefined))
        stream.close(constants.NGHTTP2_CANCEL);
      if (reply !== undefined && reply.kind !== 'lost') answered();
      if (reply !== undefined) request.ended(reply, trailers?.[RETRY_AFTER_KEY]?.toString());
    };
    const cancel = (): void => end();
    const endIfThere = (reply: ProgramReply): void =>
      this.#askIfThere((isThere) => end(isThere ? reply : { kind: 'lost', mayHaveStarted: true }));
    signal.addEventListener('abort', cancel);
    this.#calls.set(request, end);
    if (this.#jamTimer === undefined) this.#watchForJam(undefined);

    stream.on('response', (response, flags) => {
      if (response[':status'] !== 200) end(garbled(`HTTP status ${response[':status']}`));
      else if (flags & constants.NGHTTP2_FLAG_END_STREAM) trailers = response;
      else request.started();
    });
    stream.on('trailers', (received: IncomingHttpHeaders) => (trailers = received));
    stream.on('data', (chunk: Buffer) => {
      chunks.push(chunk);
      if ((bytes += chunk.length) <= PREFIX_BYTES + this.#host.largestMessageBytes) return;
      const message = `The program's answer has over ${this.#host.largestMessageBytes} bytes.`;
      end({ kind: 'failed', code: status.RESOURCE_EXHAUSTED, message });
    });
    stream.on('end', () => {
      if (trailers === undefined) return;
      const reply = replyOf(trailers, Buffer.concat(chunks));
      if (reply.kind === 'failed' && DOUBTFUL.includes(reply.code)) endIfThere(reply);
      else end(reply);
    });
    // 'close' follows.
    stream.on('error', () => {});
    stream.on('close', () => {
      if (isOver || (trailers !== undefined && stream.readableEnded)) return;
      if (stream.rstCode !== constants.NGHTTP2_REFUSED_STREAM) return endIfThere(garbled(`reset ${stream.rstCode}`));
      this.retire();
      end({ kind: 'lost', mayHaveStarted: false });
    });
    stream.end(framed(body));
  }

  /**
   * At a header of over 64 KiB, such as the text of a huge exception, Node stops reading and writing for good, and
   * emits nothing. So after much has been read, this sees whether a frame still leaves. Servers punish idle pings.
   */
  #watchForJam(writtenAtProbe: number | undefined): void {
    const [session, socket] = [this.#session, this.#socket];
    this.#jamTimer = this.#host.clock.after(JAM.checkMs, () => {
      this.#jamTimer = undefined;
      if (session?.destroyed !== false || socket === undefined) return;
      const { bytesRead, bytesWritten } = socket;
      if (bytesWritten === writtenAtProbe) return this.#jammed(session);
      const isSuspect = bytesRead - this.#readWhenSound >= JAM.leastBytes;
      if (isSuspect) {
        this.#readWhenSound = bytesRead;
        session.settings({});
      }
      if (isSuspect || this.#calls.size > 0) this.#watchForJam(isSuspect ? bytesWritten : undefined);
    });
  }

  /** Sent again, the call that is to blame would do the same until its lease ended. Of several, each has one more try. */
  #jammed(session: ClientHttp2Session): void {
    const calls = [...this.#calls];
    const repeaters = this.#owner.jammed(calls.map(([{ id }]) => id));
    this.retire();
    for (const [{ id }, end] of calls)
      if (calls.length === 1 || repeaters.has(id)) end(garbled('a status or trailer of over 64 KiB'));
    session.destroy();
  }

  /** A server that is going away says so, or hangs up, before it would answer a ping. */
  #askIfThere(tell: (isThere: boolean) => void): void {
    if (!this.isUsable) return tell(false);
    if (this.#doubts.push(tell) === 1) this.#session?.ping((error) => this.#settleDoubts(!error && this.isUsable));
  }

  #settleDoubts(isThere: boolean): void {
    for (const tell of this.#doubts.splice(0)) tell(isThere);
  }
}

/** In a shared folder such as /tmp, another user could put a socket in the program's place, and be sent its calls. */
function objectionTo(address: LocalAddress): string | undefined {
  if (!('path' in address)) return undefined;
  try {
    const owners = [lstatSync(address.path), statSync(address.path)].map(({ uid }) => uid);
    const stranger = owners.find((uid) => uid !== 0 && uid !== process.geteuid?.());
    if (stranger === undefined) return undefined;
    return `Its socket belongs to user ${stranger}. Run the agent and the program as one user.`;
  } catch (error) {
    return systemCodeOf(error) === 'ENOENT' ? 'There is no socket at that path.' : messageOf(error);
  }
}

/** A server may drop the connection over such a call, which would then be sent again and again. */
function excessOf(fields: Record<string, string>, announcedBytes = Infinity): ProgramReply | undefined {
  const mostBytes = Math.min(announcedBytes, HEADERS.mostBytes);
  const bytes = Object.entries(fields).reduce(
    (sum, [key, value]) => sum + key.length + value.length + HEADERS.fieldBytes,
    0,
  );
  if (bytes <= mostBytes) return undefined;
  const remedy = "Send less, or raise its server's grpc.max_metadata_size.";
  const message = `The call's metadata has ${bytes} bytes in gRPC, and the program takes ${mostBytes}. ${remedy}`;
  return { kind: 'failed', code: status.RESOURCE_EXHAUSTED, message };
}

/** Eight digits at most. It is rounded up, so that the agent's own timer is the one that ends the call. */
function grpcTimeout(ms: number): string {
  return ms < 1e7 ? `${Math.max(1, Math.ceil(ms)) + 1}m` : `${Math.min(Math.ceil(ms / 1_000), 99_999_999)}S`;
}

function framed(body: Uint8Array): Buffer {
  const frame = Buffer.allocUnsafe(PREFIX_BYTES + body.length);
  frame.writeUInt32BE(body.length, frame.writeUInt8(0));
  frame.set(body, PREFIX_BYTES);
  return frame;
}

function replyOf(trailers: IncomingHttpHeaders, frame: Buffer): ProgramReply {
  const [code, message = '', details] = ['grpc-status', 'grpc-message', DETAILS_KEY].map((key) =>
    trailers[key]?.toString(),
  );
  if (code === undefined || !/^\d+$/.test(code)) return garbled('no gRPC status');
  if (code !== '0') return { kind: 'failed', code: Number(code), message: unescape(message), details };
  const isWhole = frame.length >= PREFIX_BYTES && frame.readUInt32BE(1) === frame.length - PREFIX_BYTES;
  if (!isWhole || frame[0] !== 0) return garbled('something other than one uncompressed message');
  return { kind: 'returned', body: frame.subarray(PREFIX_BYTES) };
}

function garbled(what: string): ProgramReply {
  return { kind: 'garbled', message: `The program answered with ${what}.` };
}
