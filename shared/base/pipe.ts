import type { EsperantoError } from './errors.js';
import type { Identity } from './identity.js';

/** Of all that is on the wire. Handshakes, greetings and links carry it, and each refuses any other. */
export const WIRE_VERSION = 2;

/** Says which of two parties is to be upgraded, in words that read the same at both ends. */
export function describeVersions(speaker: string, version: number, reader: string): string {
  return (
    `${speaker} speaks version ${version} of the protocol, and ${reader} version ${WIRE_VERSION}. ` +
    'Upgrade the older one, which keeps what it has queued.'
  );
}

/** Highest first. Inside the broker a priority goes by its place in this list, which is its level. */
export const PRIORITIES = ['urgent', 'high', 'normal', 'low'] as const;
export type Priority = (typeof PRIORITIES)[number];
export const URGENT = 0;
export const NORMAL = 2;
export const LEVELS: readonly number[] = PRIORITIES.map((_, level) => level);

/** Channels are numbered from 0 up to, but not including, this. */
export const PIPE_CHANNELS = 32;
/** Goes ahead of every level. */
export const CONTROL_CHANNEL = 0;
/** The other channels are dealt out to the levels: each has those from its own entry up to the next. */
export const FIRST_CHANNELS: readonly number[] = [1, 5, 10, 26, PIPE_CHANNELS];

export function firstChannelOf(level: number): number {
  return FIRST_CHANNELS[level] ?? PIPE_CHANNELS;
}

/** Inside a pipe, messages wait by rank: 0 is the control channel's, and that of a level is one more than the level. */
export const RANKS: readonly number[] = [0, ...LEVELS.map((level) => level + 1)];
export const CONTROL_RANK = 0;
export const URGENT_RANK = URGENT + 1;
export const RANK_OF_CHANNEL: readonly number[] = Array.from({ length: PIPE_CHANNELS }, (_, channel) =>
  FIRST_CHANNELS.findIndex((first) => channel < first),
);

/** The largest message that a pipe carries. */
export const PIPE_MESSAGE_BYTES = 256 * 1024 * 1024;

export interface PipeReader {
  /** The bytes are never overwritten, but may share memory with others: copy what you keep for long. */
  message(bytes: Uint8Array, channel: number): void;
  /** Called once, whichever side closed, with the cause unless the close was deliberate and clean. */
  closed(cause: EsperantoError | undefined): void;
}

/** What a pipe has seen of the way to its peer. The counts are since it opened. */
export interface PipeMeasures {
  readonly roundTrips: number;
  readonly latestRttMs: number;
  /** How long it has been waiting for an answer. */
  readonly unansweredMs: number;
  /** Missing where TCP hides them. */
  readonly packets?: { readonly delivered: number; readonly lost: number };
  readonly deliveredBytes: number;
  readonly hasUnsent: boolean;
  /** How often it has run out of things to send. */
  readonly emptied: number;
}

/**
 * A reliable, two-way carrier of messages: an NCSOCKS connection to a device, or a link to another mediator.
 * Within a channel messages arrive whole, once and in order, until the pipe closes for good. A higher level
 * interrupts a lower one, even within a message, and leaves it a small share.
 */
export interface Pipe {
  /** Set in the turn in which the pipe is handed over; nothing arrives before that turn ends. */
  reader: PipeReader | undefined;
  /**
   * Called each time the pipe is about to send for any reason, so that what the owner has batched rides along.
   * `flushSoon` makes sure that happens; without it the callback waits for other traffic.
   */
  beforeSend: (() => void) | undefined;
  /** Whether the owner is waiting for something from the peer. A dead path is then noticed soon, whatever the keepalive. */
  isAwaiting?: (() => boolean) | undefined;
  /** How long the peer may stay silent without being given up. */
  readonly keepaliveMs?: number;
  /** Who is at the other end, as proved to this one. Undefined without a realm. */
  readonly peer?: Identity | undefined;
  /** The smoothed round trip. */
  readonly rttMs: number;
  /** The shortest on the present path, which no load lengthens. */
  readonly leastRttMs?: number;
  /** Bytes given to `send` that the peer is not yet known to have. */
  readonly queuedBytes: number;
  /** What has been given to `send` at that level, and has yet to leave. */
  unsentBytes(level: number): number;
  /** Where a level keeps one order: how many unsent bytes keep it busy. More would only stand in the way of others. */
  busyBytes?(level: number): number;
  /**
   * Queues a message, which the caller must not change afterwards. Does nothing once closed.
   * `tail` is the end of the same message, which a caller keeps apart so as not to copy it.
   */
  send(bytes: Uint8Array, channel: number, tail?: Uint8Array): void;
  /**
   * Like `send` on the control channel, for a small message that the peer expects about now, and will `inquire` about
   * if it is lost. The peer then needs no datagram to acknowledge it.
   */
  sendExpected?(bytes: Uint8Array): void;
  /** Has the peer send again whatever it has sent with `sendExpected`, and has not arrived. */
  inquire?(): void;
  /** Until then one end is overloaded, so a long round trip is no sign of a queue. Only a direct link has it. */
  blameHostUntil?(untilMs: number): void;
  /** How much has left at that level in all. Only links have it. */
  sentBytes?(level: number): number;
  /** Only a pipe that is a single hop has these two. */
  measure?(): PipeMeasures;
  /** Times a round trip, behind what has been queued. */
  ping?(): void;
  /** Asks for a send, and so for `beforeSend`, once the input at hand is handled. */
  flushSoon(): void;
  /** Sends what is queued without waiting for the turn to end, and without `beforeSend`. Calls nothing back. */
  hurry?(): void;
  /** Our `clock.now()` time on the peer's `clock.now()`, never late. See `PeerClock`. */
  toPeerTime(localMs: number): number;
  /** Closes at once, telling the peer the cause if there is one. Queued messages may be lost. */
  close(cause?: EsperantoError): void;
}
