import type { EsperantoError } from '../../shared/base/errors.js';
import type { Identity } from '../../shared/base/identity.js';
import type { Pipe } from '../../shared/base/pipe.js';
import type { FilterTable } from '../../shared/protocol/gen/pdu_pb.js';
import type { Passage } from '../contracts.js';

export interface LinkReader {
  /** Called once and before any frame, on a stream that `authenticates`. */
  identified?(peer: Identity): void;
  frame(bytes: Uint8Array): void;
  closed(cause: EsperantoError | undefined): void;
}

/** One two-way stream of frames between mediators: ordered and reliable until it breaks, which it may do silently. */
export interface LinkStream {
  /** Set in the turn in which the stream is handed over. */
  reader: LinkReader | undefined;
  /** True in a realm, where nothing is to be sent until the reader has heard who is at the other end. */
  readonly authenticates?: boolean;
  /** Whose key the other end has proved to hold. The realm signed it; it may be a device's, expired or revoked. */
  readonly peer?: Identity | undefined;
  /** Frames are at most `LINK_FRAME_BYTES` long. */
  send(frame: Uint8Array): void;
  /** Lets frames already sent leave first. The reader of this end hears nothing more. */
  close(): void;
}

export const LINK_FRAME_BYTES = 1024 * 1024;

/** How mediators reach each other: gRPC, or the simulator. */
export interface LinkCarrier {
  /** The `HOST:PORT` under which others can dial us. */
  readonly address: string;
  accept: ((stream: LinkStream) => void) | undefined;
  /** Returns at once. Frames wait until the stream is open; if it cannot be, the reader is told that it closed. */
  dial(address: string): LinkStream;
}

/** The code with which a pipe closes when another to the same process follows in the same turn. */
export const REROUTED = 'rerouted';

/** A link or a circuit. */
export interface DomainPipe extends Pipe {
  /** Calls back once the far end has had all that the owner has so far queued on the control channel, or never. */
  whenDelivered(callback: () => void, urgency?: { isPressing: boolean }): void;
}

export interface LinksObserver {
  /** A domain became reachable. At most one pipe to a domain is open at a time; its closing says the opposite. */
  linked(domain: string, pipe: DomainPipe, passage: Passage, incarnation: string): void;
}

/** What the layers above see of the federation: a pipe to any domain that can be reached. */
export interface Links {
  /** Every other domain ever heard of, reachable or not. */
  readonly domains: readonly string[];
  /** This mediator's own link filters. */
  readonly table: FilterTable;
  /** False while a mediator that we were told to join has never answered, so that `domains` may be incomplete. */
  readonly joined: boolean;
  start(observer: LinksObserver): void;
  /** Closes the pipe to a retired domain and stops dialling it. Only `MeshOptions.refuses` keeps it from returning. */
  forget(domain: string): void;
  /** Tells the others where our standbys would take links, so that they dial there too when we are lost. */
  setAlternates(addresses: readonly string[]): void;
  close(): void;
}
