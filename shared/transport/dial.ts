import { readUint } from '../base/bytes.js';
import type { Timer } from '../base/clock.js';
import { type Endpoint, formatEndpoint } from '../base/endpoint.js';
import { EsperantoError, messageOf } from '../base/errors.js';
import type { Credentials } from '../base/identity.js';
import { describeVersions } from '../base/pipe.js';
import type { KeyPair } from '../base/platform.js';
import type { Carrier, Network } from './carrier.js';
import { Connection, describeRefusal, type DialledOptions, openDialled } from './connection.js';
import { HAS_UDP } from './has-udp.js';
import { authenticate, Handshake, type Vet } from './handshake.js';
import {
  connectionIdOf,
  decodeRefusal,
  decodeRetry,
  encodeFinish,
  encodeHello,
  encodeKnock,
  ID_BYTES,
  OTHER_VERSION,
  PREFIX_BYTES,
  READY,
  WELCOME,
} from './packets.js';
import { FROZEN_MS } from './recovery.js';

/** The wait after each hello. The address is given up after the last. */
const HELLO_WAITS_MS = [200, 300, 500, 500, 750, 750, 1_000];
const KNOCK_WAITS_MS = [1_000, 1_000, 1_000, 1_000];

/** Why a mediator was not reached: in a few words, or as an error if this side would not talk to it. */
export type Failure = string | EsperantoError;

interface Hello {
  readonly handshake: Handshake;
  readonly noise: Uint8Array;
  readonly sentAtMs: number;
  readonly hasCookie: boolean;
}

export interface DialOptions extends DialledOptions {
  readonly network: Network;
  /** The static keys, where there are no credentials. */
  readonly keys: KeyPair;
  readonly credentials: Credentials | undefined;
  readonly vet: Vet | undefined;
  /** Whether an answer is so unlikely that hellos should wait for one to a knock, which is far smaller. */
  readonly knocksFirst: () => boolean;
  /** 0 unless thousands are likely to be dialling too. See `Crowd`. */
  readonly crowdMs?: () => number;
}

/**
 * One attempt to connect to one IP address and port. Each hello starts a handshake of its own, so whichever is
 * answered gives a true round trip and a fresh clock reading, and a damaged answer spoils only one of them.
 */
export class Dial {
  readonly #options: DialOptions;
  readonly #remote: Endpoint;
  readonly #won: (connection: Connection) => void;
  /** `final` says that one side refused the other, so that another carrier would do no better. */
  readonly #failed: (reason: Failure, final: boolean) => void;
  readonly #hellos = new Map<number, Hello>();
  /** A stream stays its opener's to close, unless the dial succeeds. */
  readonly #borrowed: boolean;
  #knockId: number | undefined;
  #carrier: Carrier | undefined;
  #timer: Timer | undefined;
  #nextHelloAtMs = Infinity;
  #over = false;

  constructor(
    options: DialOptions,
    remote: Endpoint,
    won: (connection: Connection) => void,
    failed: (reason: Failure, final: boolean) => void,
    stream?: Carrier,
  ) {
    this.#options = options;
    this.#remote = remote;
    this.#won = won;
    this.#failed = failed;
    this.#borrowed = stream !== undefined;
    const opened = stream === undefined ? options.network.open?.(remote) : Promise.resolve(stream);
    (opened ?? Promise.reject(new Error('not available here'))).then(
      (carrier) => this.#start(carrier),
      (error: unknown) => this.#fail(messageOf(error)),
    );
  }

  cancel(): void {
    if (this.#over) return;
    this.#over = true;
    this.#timer?.cancel();
    if (this.#carrier === undefined) return;
    this.#carrier.receive = this.#carrier.unreachable = undefined;
    if (!this.#borrowed) this.#carrier.close();
  }

  #start(carrier: Carrier): void {
    if (this.#over) return this.#borrowed ? undefined : carrier.close();
    this.#carrier = carrier;
    carrier.receive = (datagram) => this.#receive(carrier, datagram);
    carrier.unreachable = (cause) => this.#fail(cause, cause instanceof EsperantoError);
    if (!HAS_UDP || this.#borrowed || !this.#options.knocksFirst()) return this.#sendHello(carrier, 0);
    this.#knock(carrier, (this.#knockId = this.#newId()), 0);
  }

  #newId(): number {
    return readUint(this.#options.random.bytes(ID_BYTES), 0, ID_BYTES);
  }

  #knock(carrier: Carrier, id: number, attempt: number): void {
    const waitMs = KNOCK_WAITS_MS[attempt];
    if (waitMs === undefined) return this.#fail('no answer');
    this.#timer = this.#options.clock.after(waitMs, () => this.#knock(carrier, id, attempt + 1));
    carrier.send(encodeKnock(id), this.#remote);
  }

  #sendHello(carrier: Carrier, attempt: number): void {
    const { clock, random, keys, credentials, crowdMs } = this.#options;
    const usualMs = HELLO_WAITS_MS[attempt];
    if (usualMs === undefined) return this.#fail('no answer');
    const waitMs = usualMs + (HAS_UDP && attempt === 0 ? 2 * (crowdMs?.() ?? 0) : 0);
    this.#forgetIfFrozen();
    this.#nextHelloAtMs = clock.now() + waitMs;
    const id = this.#newId();
    const handshake = new Handshake('dialler', id, keys, random, credentials?.());
    const noise = handshake.writeHello();
    this.#hellos.set(id, { handshake, noise, sentAtMs: clock.now(), hasCookie: false });
    this.#timer = clock.after(waitMs, () => this.#sendHello(carrier, attempt + 1));
    carrier.send(encodeHello(id, noise), this.#remote);
  }

  /** An answer that has waited through a pause would pass it off as a round trip, for a handshake that may be forgotten. */
  #forgetIfFrozen(): void {
    if (this.#options.clock.now() - this.#nextHelloAtMs > FROZEN_MS) this.#hellos.clear();
  }

  #receive(carrier: Carrier, datagram: Uint8Array): void {
    if (datagram.length < PREFIX_BYTES) return;
    this.#forgetIfFrozen();
    const id = connectionIdOf(datagram);
    const hello = this.#hellos.get(id);
    if (hello === undefined && id !== this.#knockId) return;
    const refusal = decodeRefusal(datagram);
    if (HAS_UDP && id === this.#knockId && refusal?.reason === READY) {
      this.#knockId = undefined;
      this.#timer?.cancel();
      return this.#sendHello(carrier, 0);
    }
    if (refusal?.reason === OTHER_VERSION) {
      const message = describeVersions(
        `The mediator at ${formatEndpoint(this.#remote)}`,
        refusal.version,
        'this device',
      );
      return this.#fail(new EsperantoError('failed_precondition', message), true);
    }
    if (refusal !== undefined) return this.#fail(describeRefusal(refusal), true);
    if (hello === undefined) return;
    if (datagram[0] === WELCOME) return this.#receiveWelcome(carrier, id, hello, datagram.subarray(PREFIX_BYTES));
    const cookie = decodeRetry(datagram);
    // Once for each hello, or small forged retries could draw large hellos without end.
    if (!HAS_UDP || cookie === undefined || hello.hasCookie) return;
    this.#hellos.set(id, { ...hello, sentAtMs: this.#options.clock.now(), hasCookie: true });
    carrier.send(encodeHello(id, hello.noise, cookie), this.#remote);
  }

  #receiveWelcome(carrier: Carrier, id: number, { handshake, sentAtMs }: Hello, noise: Uint8Array): void {
    const { clock, counters, vet, keepaliveMs } = this.#options;
    const remote = this.#remote;
    this.#hellos.delete(id);
    const handshakeRttMs = clock.now() - sentAtMs;
    const introduction = handshake.read(noise);
    if (introduction === undefined) return void counters.malformed++;
    // The finish holds this side's certificate, so it is written only for a mediator that has passed.
    const refusal = `The device refuses the mediator at ${formatEndpoint(remote)}`;
    const peer = authenticate(handshake.membership, introduction, 'mediator', vet, refusal);
    if (peer instanceof EsperantoError) return this.#fail(peer, true);
    if (this.#over) return;
    this.#over = true;
    this.#timer?.cancel();
    const ownMs = clock.now();
    const finish = encodeFinish(id, handshake.write(ownMs, keepaliveMs));
    const cipher = handshake.cipher(counters, clock.now());
    const established = { cipher, remote, handshakeRttMs, peerMs: introduction.peerMs, ownMs, peer, finish };
    this.#won(openDialled(this.#options, carrier, established));
  }

  #fail(reason: Failure, final = false): void {
    if (this.#over) return;
    this.cancel();
    this.#failed(reason, final);
  }
}
