import type { ChannelOptions } from '@grpc/grpc-js';
import type { Timer } from '../../shared/base/clock.js';
import { EsperantoError } from '../../shared/base/errors.js';
import type { Identity } from '../../shared/base/identity.js';
import { systemClock } from '../../shared/node/platform.js';
import { Federation } from '../../shared/protocol/gen/federation_pb.js';
import { encodeClose } from './frames.js';
import type { Verdict } from './link-tls.js';
import { KEEPALIVE_MS } from '../../shared/base/keepalive.js';
import { LINK_FRAME_BYTES, type LinkStream } from './links.js';
import { WINDOW_BYTES } from './pieces.js';

/** How long the last frames of a closed stream may take to leave. */
const LINGER_MS = 1_000;

export const LINK_PATH = `/${Federation.typeName}/${Federation.method.link.name}`;

export const CHANNEL_OPTIONS: ChannelOptions = {
  'grpc.max_receive_message_length': LINK_FRAME_BYTES,
  'grpc-node.flow_control_window': WINDOW_BYTES,
  'grpc.enable_channelz': 0,
  // Links have faster pings of their own. These clear away connections that no link watches any more,
  // and are rarer than any keepalive, so that they add nothing to speak of to an idle link.
  'grpc.keepalive_time_ms': 2 * KEEPALIVE_MS.most,
  'grpc.keepalive_timeout_ms': 60_000,
};

/** Frames are already in their wire form. */
export const unchanged = (frame: Buffer): Buffer => frame;

/** What the two ends of a gRPC call have in common. */
interface Call {
  on(event: 'data', listener: (frame: Buffer) => void): unknown;
  write(frame: Uint8Array): unknown;
  end(): unknown;
}

/** A gRPC call, from either end, as a `LinkStream`. It exists before the call does, while a name is looked up. */
export class GrpcStream implements LinkStream {
  reader: LinkStream['reader'];
  readonly authenticates: boolean;
  peer: Identity | undefined;
  readonly #onReleased: () => void;
  readonly #waiting: Uint8Array[] = [];
  #call: Call | undefined;
  #linger: Timer | undefined;
  #closed = false;
  #released = false;

  /** `onReleased` is called once, when nothing is left to send or to wait for. */
  constructor(authenticates: boolean, onReleased: () => void) {
    this.authenticates = authenticates;
    this.#onReleased = onReleased;
  }

  get released(): boolean {
    return this.#released;
  }

  attach(call: Call): void {
    this.#call = call;
    call.on('data', (frame: Buffer) => {
      if (!this.#closed && (this.peer !== undefined || !this.authenticates)) this.reader?.frame(frame);
    });
    for (const frame of this.#waiting.splice(0)) call.write(frame);
    if (this.#closed) call.end();
  }

  /** Hands the stream to a member of the realm, or tells a stranger why it ends. */
  settle(verdict: Verdict): void {
    if (this.#closed) return;
    if (verdict instanceof EsperantoError) {
      this.send(encodeClose(verdict));
      this.hangUp(verdict);
    } else {
      this.peer = verdict;
      this.reader?.identified?.(verdict);
    }
  }

  send(frame: Uint8Array): void {
    if (this.#closed) return;
    // The pipe above has a window of its own, which bounds what the call buffers.
    if (this.#call === undefined) this.#waiting.push(frame);
    else this.#call.write(frame);
  }

  close(): void {
    if (this.#closed) return;
    this.#closed = true;
    this.#call?.end();
    this.#linger = systemClock.after(LINGER_MS, () => this.release(undefined));
  }

  /** The other end has said its last, or the call has failed. */
  hangUp(cause: EsperantoError | undefined): void {
    if (this.#closed) return;
    this.close();
    this.reader?.closed(cause);
  }

  release(cause: EsperantoError | undefined): void {
    if (this.#released) return;
    this.#released = true;
    this.hangUp(cause);
    this.#linger?.cancel();
    this.#onReleased();
  }
}
