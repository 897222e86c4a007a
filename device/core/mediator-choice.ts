import { platform } from '#platform';
import { create, fromBinary, toBinary } from '@bufbuild/protobuf';
import {
  type Endpoint,
  formatEndpoint,
  isOverTls,
  isThisMachine,
  tryParseMediatorAddress,
} from '../../shared/base/endpoint.js';
import { EsperantoError } from '../../shared/base/errors.js';
import type { Credentials, Identity } from '../../shared/base/identity.js';
import type { Alternatives as AlternativesPdu } from '../../shared/protocol/gen/pdu_pb.js';
import { type MediatorsRecord, MediatorsRecordSchema } from '../../shared/protocol/gen/records_pb.js';
import { MOST_ALTERNATIVES } from '../../shared/protocol/hop.js';
import type { Alternatives } from '../../shared/transport/known-mediators.js';
import type { StateFile } from './state-file.js';

export interface LearningSettings {
  readonly mediators: readonly Endpoint[];
  readonly learnMediators: boolean;
}

/** The addresses that mediators tell a device of: which it takes up, and keeping them for its next process. */
export class LearntMediators {
  readonly #isLearning: boolean;
  readonly #given: string[];
  readonly #state: StateFile | undefined;
  #record: MediatorsRecord;

  constructor({ learnMediators, mediators }: LearningSettings, state: StateFile | undefined) {
    this.#isLearning = learnMediators;
    this.#given = mediators.map(formatEndpoint);
    this.#state = state;
    const [stored] = state?.load('mediators') ?? [];
    this.#record = fromBinary(MediatorsRecordSchema, stored?.value ?? new Uint8Array());
  }

  /** Nothing if the device has since been pointed elsewhere, which may be another federation. */
  get saved(): Alternatives | undefined {
    const { given, standbys, neighbours } = this.#record;
    if (!this.#isLearning || !given.some((address) => this.#given.includes(address))) return undefined;
    return { standbys: parseAll(standbys), neighbours: parseAll(neighbours) };
  }

  heard(pdu: AlternativesPdu, teller: Endpoint): Alternatives {
    const standbys = this.usable(pdu.standbys, teller);
    const earlier = pdu.partial ? (this.saved?.neighbours ?? []) : [];
    // The teller stays on the list: the next mediator may send the device on, or die, before it has told of any.
    const addresses = new Set([teller, ...this.usable(pdu.neighbours, teller), ...earlier].map(formatEndpoint));
    const neighbours = parseAll([...addresses].slice(0, 1 + MOST_ALTERNATIVES));
    const record = create(MediatorsRecordSchema, {
      given: this.#given,
      standbys: standbys.map(formatEndpoint),
      neighbours: neighbours.map(formatEndpoint),
    });
    const bytes = toBinary(MediatorsRecordSchema, record);
    if (this.#isLearning && !platform.isEqual(bytes, toBinary(MediatorsRecordSchema, this.#record))) {
      this.#record = record;
      this.#state?.journal.record('mediators', 'self', () => bytes);
    }
    return { standbys, neighbours: this.#isLearning ? neighbours : [] };
  }

  /**
   * A loopback address from another machine would lead to something else on this one. A device that came by TLS may be
   * a secure page, which can open nothing else.
   */
  usable(addresses: readonly string[], teller: Endpoint): Endpoint[] {
    if (!this.#isLearning) return [];
    return parseAll(addresses.slice(0, MOST_ALTERNATIVES))
      .filter(({ host }) => isThisMachine(teller.host) || !isThisMachine(host))
      .filter((endpoint) => isOverTls(endpoint) || !isOverTls(teller));
  }
}

function parseAll(addresses: readonly string[]): Endpoint[] {
  return addresses.flatMap((address) => tryParseMediatorAddress(address) ?? []);
}

/** Which mediators a device believes: those of its realm, but for the ones that it has heard are revoked. */
export class Trust {
  readonly #credentials: Credentials | undefined;
  readonly #state: StateFile | undefined;
  readonly #revoked = new Set<string>();

  constructor(credentials: Credentials | undefined, state: StateFile | undefined) {
    this.#credentials = credentials;
    this.#state = state;
    for (const { key } of state?.load('revocations') ?? []) this.#revoked.add(key);
  }

  vet({ name, serial }: Identity): EsperantoError | undefined {
    if (!this.#revoked.has(serial)) return undefined;
    return new EsperantoError(
      'unauthenticated',
      `The credentials of the mediator of ${name} have been revoked. Use another mediator.`,
    );
  }

  /** Each carries the realm's signature, so no mediator can talk a device out of trusting another. */
  learn(revocations: readonly Uint8Array[]): void {
    const membership = this.#credentials?.();
    for (const bytes of revocations) {
      try {
        const serial = membership?.verifyRevocation(bytes).serial;
        if (serial === undefined || this.#revoked.has(serial)) continue;
        this.#revoked.add(serial);
        const kept = new Uint8Array(bytes);
        this.#state?.journal.record('revocations', serial, () => kept);
      } catch (error) {
        if (!(error instanceof EsperantoError)) throw error;
      }
    }
  }
}
