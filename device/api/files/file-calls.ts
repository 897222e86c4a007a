import { BoundedMap } from '../../../shared/base/collections.js';
import { EsperantoError } from '../../../shared/base/errors.js';
import { MIB } from '../../../shared/base/limits.js';
import { PRIORITIES } from '../../../shared/base/pipe.js';
import { Kind } from '../../../shared/protocol/gen/pdu_pb.js';
import type { FileRecord } from '../../../shared/protocol/gen/records_pb.js';
import type { Method } from '../../../shared/protocol/interface.js';
import { FILE_WINDOW_BYTES } from '../../../shared/protocol/scheduler.js';
import { copyOf, encodeBody } from '../../../shared/protocol/values/codec.js';
import type { CallTerms, WriteTerms } from '../../core/operations.js';
import type { Addressing } from '../../core/outbox.js';
import { replyReader } from '../calls.js';
import type { DeviceParts } from '../parts.js';
import { type Answer, ANSWER, type FileHandlers, Files, type Offer, PIECE_BYTES } from './contract.js';
import { Permits } from './permits.js';

const EXAMINED_SOURCES = 4;
const OPEN_SOURCES = 16;
const REMEMBERED_SERIES_BYTES = 4 * MIB;

/** One file on its way. */
export interface Sending {
  readonly record: FileRecord;
  readonly expiresAtMs: number;
  readonly signal: AbortSignal;
}

/** What the files of one priority share. */
interface Share {
  /** For sources that are open for their checksum, and for those that are open to be sent. */
  readonly examining: Permits;
  readonly sources: Permits;
  /** For the pieces that are not yet safe elsewhere. */
  readonly window: Permits;
}

/** Makes the calls that carry a device's files. */
export class FileCalls {
  readonly #parts: Pick<DeviceParts, 'calls' | 'context' | 'outbox'>;
  readonly #domain: () => string | undefined;
  readonly #shares: Share[] = [];
  readonly #series = new BoundedMap<{ domain: string | undefined; readonly addressing: Addressing }>(
    REMEMBERED_SERIES_BYTES,
  );

  /** `domain` is that of the present mediator. */
  constructor(parts: Pick<DeviceParts, 'calls' | 'context' | 'outbox'>, domain: () => string | undefined) {
    this.#parts = parts;
    this.#domain = domain;
  }

  shareOf(level: number): Share {
    return (this.#shares[level] ??= {
      examining: new Permits(EXAMINED_SOURCES),
      sources: new Permits(OPEN_SOURCES),
      window: new Permits(FILE_WINDOW_BYTES / PIECE_BYTES),
    });
  }

  /** Resolves once the piece is safe. */
  piece(sending: Sending, index: number, bytes: Uint8Array): Promise<void> {
    const args = { file: this.#offerOf(sending), index, bytes };
    const terms = { ...this.#writeTermsOf(sending), signal: sending.signal };
    return this.#parts.calls.write('oneway', () => [this.#seriesOf(sending), encode('$piece', args), terms, args]);
  }

  async ask(sending: Sending, onStored: CallTerms['onStored']): Promise<Answer> {
    const { calls, outbox } = this.#parts;
    const args = { file: this.#offerOf(sending) };
    const addressing = addressingOf(sending, '$ask');
    const common = this.#writeTermsOf(sending);
    const timeoutMs = common.leaseMs ?? Math.min(args.file.leaseMs, outbox.defaultLeaseMs);
    const terms = { ...common, timeoutMs, signal: sending.signal, onStored, onProgress: undefined };
    const read = replyReader(methodOf('$ask'), addressing);
    return copyOf(ANSWER, await calls.request(addressing, args, read, () => [encode('$ask', args), terms]));
  }

  /** If this is lost, the receiver clears up when the lease ends. */
  cancel(sending: Sending): void {
    const args = { file: this.#offerOf(sending) };
    const terms = this.#writeTermsOf(sending);
    this.#parts.calls
      .write('oneway', () => [addressingOf(sending, '$cancel'), encode('$cancel', args), terms, args])
      .catch(() => {});
  }

  /** Further pieces will not wait at the receiver for those that were sent so far. */
  startSeries(sending: Sending): Addressing {
    const addressing = { ...addressingOf(sending, '$piece'), isSeries: true };
    this.#series.set(seriesKeyOf(sending), { domain: this.#domain(), addressing });
    return addressing;
  }

  /** Each mediator gets a series of its own, or the receiver would fill its memory with pieces that wait for another's. */
  #seriesOf(sending: Sending): Addressing {
    const known = this.#series.get(seriesKeyOf(sending));
    if (known === undefined) return this.startSeries(sending);
    const domain = this.#domain() ?? known.domain;
    known.domain ??= domain;
    return known.domain === domain ? known.addressing : this.startSeries(sending);
  }

  #offerOf({ record: { name, size, sha256, key, sending }, expiresAtMs }: Sending): Offer {
    const leaseMs = Math.max(0, Math.ceil(expiresAtMs - this.#parts.context.clock.now()));
    return { name, size, sha256, key, sending, leaseMs };
  }

  #writeTermsOf(sending: Sending): WriteTerms {
    // A mediator may shorten a lease that nobody chose.
    const leaseMs = sending.record.defaultLease ? undefined : this.#offerOf(sending).leaseMs;
    const priority = PRIORITIES[sending.record.level];
    return { leaseMs, priority, timeoutMs: undefined, signal: undefined, key: undefined, until: 'stored' };
  }
}

function seriesKeyOf({ record }: Sending): string {
  return `${record.level} ${record.to}`;
}

function addressingOf({ record }: Sending, method: keyof FileHandlers): Addressing {
  return { kind: method === '$ask' ? Kind.REQUEST : Kind.ONEWAY, to: record.to, interface: Files.name, method };
}

function methodOf(name: keyof FileHandlers): Method {
  const method = Files.methods.get(name);
  if (method === undefined) throw new EsperantoError('internal', `${Files.name} lacks ${name}.`);
  return method;
}

function encode(name: keyof FileHandlers, args: object): Uint8Array {
  return encodeBody((writer) => methodOf(name).writeArguments(writer, args));
}
