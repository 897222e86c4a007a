import { platform } from '#platform';
import type { Clock, Timer } from '../../shared/base/clock.js';
import { EsperantoError, messageOf, quote } from '../../shared/base/errors.js';
import type { Membership } from '../../shared/base/identity.js';
import type { Random } from '../../shared/base/random.js';
import { KEY_BYTES } from '../../shared/base/platform.js';
import { formatKeyText, type KeyFileRole, parseKeyText } from '../../shared/protocol/identity/key-text.js';
import { checkRenewal, membershipOf, parseCredentials } from '../../shared/protocol/identity/membership.js';
import type { StateFile } from './state-file.js';

const ANSWER_WITHIN_MS = 30_000;
/** At a start, how long the back end has to answer before the credentials in the state file are used. */
const HEAD_START_MS = 3_000;
const FIRST_RETRY_MS = 500;
const LONGEST_RETRY_MS = 30_000;
const REFUSALS = new Set(['permission_denied', 'unauthenticated']);
const ANSWER: KeyFileRole = {
  kind: 'certificate',
  path: "the credentials callback's answer",
  remedy: 'Return the text that realm.issue made for this publicKey.',
};

export interface CredentialsRequest {
  /** Of a key that the device has just made, for the back end's `realm.issue`. */
  readonly publicKey: string;
  /** Fires when the device stops waiting for the answer. */
  readonly signal: AbortSignal;
}

/** Fetches a certificate from a back end. */
export type CredentialsCallback = (request: CredentialsRequest) => string | Promise<string>;

export interface RenewalOwner {
  renewed(): void;
  /** `isFinal` says that asking again soon is unlikely to help. */
  failed(cause: EsperantoError, isFinal: boolean): void;
}

/** Keeps a device supplied with short-lived credentials, each for a new key that never leaves it. */
export class Renewal {
  readonly #callback: CredentialsCallback;
  readonly #clock: Clock;
  readonly #random: Random;
  #state: 'new' | 'asking' | 'supplied' | 'retrying' | 'closed' = 'new';
  #current: Membership | undefined;
  /** What the back end last gave this process. */
  #issued: Membership | undefined;
  #failure: EsperantoError | undefined;
  /** How often the back end has been asked since a mediator last accepted its answer. */
  #attempts = 0;
  #holder: { readonly id: string; readonly file: StateFile | undefined; readonly owner: RenewalOwner } | undefined;
  #timer: Timer | undefined;
  #headStart: Timer | undefined;
  #request: AbortController | undefined;

  constructor(callback: CredentialsCallback, clock: Clock, random: Random) {
    this.#callback = callback;
    this.#clock = clock;
    this.#random = random;
  }

  get hasCredentials(): boolean {
    return this.#current !== undefined;
  }

  get membership(): Membership {
    if (this.#current === undefined) throw new EsperantoError('internal', 'The device dialled without credentials.');
    return this.#current;
  }

  /** Why the latest request failed, until one succeeds. */
  get failure(): EsperantoError | undefined {
    return this.#failure;
  }

  /** Asks once, for a device that does not know its id. */
  async first(withinMs = ANSWER_WITHIN_MS): Promise<Membership> {
    return (this.#issued = await this.#fetch(withinMs));
  }

  start(id: string, file: StateFile | undefined, owner: RenewalOwner): void {
    this.#holder = { id, file, owner };
    const [kept] = file?.load('credentials') ?? [];
    if (this.#issued !== undefined) return this.#adopt(this.#issued);
    this.#ask();
    if (kept === undefined) return;
    // The back end has the first word, since it may no longer want this device in.
    this.#headStart = this.#clock.after(HEAD_START_MS, () => {
      this.#current = parseCredentials(platform.toText(kept.value, 'utf8'), 'the state file');
      owner.renewed();
    });
  }

  /** A mediator has let the device in. */
  accepted(): void {
    if (this.#state === 'supplied') this.#attempts = 0;
  }

  /** A mediator finds the credentials expired, as after a sleep in which no timer ran. */
  expired(): void {
    if (this.#state === 'supplied') this.#retry();
  }

  /** The application says that the network is back, or that its user has signed in again. */
  hasten(): void {
    if (this.#state === 'retrying') this.#ask();
  }

  close(): void {
    this.#state = 'closed';
    this.#timer?.cancel();
    this.#headStart?.cancel();
    this.#request?.abort();
  }

  #ask(): void {
    this.#state = 'asking';
    this.#timer?.cancel();
    this.#attempts++;
    this.#fetch(ANSWER_WITHIN_MS).then(
      (membership) => this.#state === 'asking' && this.#adopt(membership),
      (cause: EsperantoError) => this.#state === 'asking' && this.#fail(cause),
    );
  }

  /** Rejects only with an `EsperantoError`. */
  async #fetch(withinMs: number): Promise<Membership> {
    const key = this.#random.bytes(KEY_BYTES);
    const answer = await this.#call(platform.crypto.expandSigningKey(key).publicKey, withinMs);
    if (typeof answer !== 'string' || !/^\s*Esperanto /.test(answer)) {
      throw new EsperantoError(
        'invalid_argument',
        `The credentials callback returned ${quote(answer)}. ${ANSWER.remedy}`,
      );
    }
    const membership = membershipOf(parseKeyText(answer, ANSWER, key), ANSWER);
    const [{ name }, id] = [membership.identity, this.#holder?.id];
    if (id !== undefined && name !== id) {
      const message = `The back end issued credentials for ${name}, not ${id}. Leave out the id, or issue them for it.`;
      throw new EsperantoError('unauthenticated', message);
    }
    return this.#issued === undefined ? membership : checkRenewal(this.#issued, membership, ANSWER);
  }

  async #call(publicKey: Uint8Array, withinMs: number): Promise<unknown> {
    const request = (this.#request = new AbortController());
    const { signal } = request;
    const timer = this.#clock.after(withinMs, () => request.abort());
    const givenUp = new Promise((_, reject) =>
      signal.addEventListener('abort', () => {
        timer.cancel();
        reject(new Error('it did not answer in time'));
      }),
    );
    try {
      return await Promise.race([
        givenUp,
        this.#callback({ publicKey: platform.toText(publicKey, 'base64url'), signal }),
      ]);
    } catch (thrown) {
      const code = thrown instanceof EsperantoError && REFUSALS.has(thrown.code) ? thrown.code : 'unavailable';
      const cause = messageOf(thrown).replace(/\.$/, '');
      throw new EsperantoError(code, `The credentials callback failed: ${cause}.`, { cause: thrown });
    } finally {
      timer.cancel();
      this.#request = undefined;
    }
  }

  #adopt(membership: Membership): void {
    const { identity, tls } = membership;
    [this.#state, this.#current, this.#issued, this.#failure] = ['supplied', membership, membership, undefined];
    this.#headStart?.cancel();
    // Spread out, so that a fleet that started together does not keep asking together.
    const share = 0.4 + 0.2 * this.#random.fraction();
    this.#timer = this.#clock.after(share * (identity.lifetimeMs ?? Infinity), () => this.#ask());
    this.#keep(formatKeyText('credentials', identity.name, [tls.keyPem, tls.certificatePem, tls.realmPem]));
    this.#holder?.owner.renewed();
  }

  #fail(cause: EsperantoError): void {
    if (REFUSALS.has(cause.code)) {
      this.#headStart?.cancel();
      this.#keep(undefined);
    }
    if (this.#current !== undefined && cause.message !== this.#failure?.message)
      platform.warn('The credentials could not be renewed. The device goes on asking.', cause.message);
    this.#failure = cause;
    this.#retry();
    this.#holder?.owner.failed(cause, REFUSALS.has(cause.code) || cause.code === 'invalid_argument');
  }

  #retry(): void {
    this.#state = 'retrying';
    this.#timer?.cancel();
    const ceilingMs = this.#attempts === 0 ? 0 : Math.min(LONGEST_RETRY_MS, FIRST_RETRY_MS * 2 ** (this.#attempts - 1));
    this.#timer = this.#clock.after((ceilingMs * (1 + this.#random.fraction())) / 2, () => this.#ask());
  }

  #keep(text: string | undefined): void {
    const bytes = text === undefined ? undefined : platform.fromText(text, 'utf8');
    this.#holder?.file?.journal.record('credentials', 'self', () => bytes);
  }
}
