import { Alarm, type Clock } from '../../base/clock.js';
import type { Endpoint } from '../../base/endpoint.js';
import { messageOf } from '../../base/errors.js';
import type { Membership } from '../../base/identity.js';
import type { Logger } from '../../base/log.js';
import type { Random } from '../../base/random.js';
import { currentSegments, realmTextOf, type Segment, type Service } from './records.js';
import { Responder } from './responder.js';

const REVIEW_MS = 1_000;
const SUFFIX_BYTES = 6;

export interface AnnouncerOptions {
  readonly clock: Clock;
  readonly random: Random;
  readonly log: Logger;
  readonly domain: string;
  /** Where devices connect. Without a host, that is every address of the machine. */
  readonly listen: Pick<Endpoint, 'port'> & Partial<Endpoint>;
  readonly membership: Membership | undefined;
  isReady(): boolean;
}

/** Keeps a mediator announced wherever it listens, while it is ready and as interfaces come and go. */
export class Announcer {
  readonly #options: AnnouncerOptions;
  readonly #service: Service;
  readonly #responders = new Map<string, Responder>();
  readonly #closing = new Set<Promise<void>>();
  readonly #alarm: Alarm;
  #lastComplaint = '';

  constructor(options: AnnouncerOptions) {
    const { clock, random, domain, listen, membership } = options;
    const suffix = Buffer.from(random.bytes(SUFFIX_BYTES)).toString('hex');
    this.#options = options;
    this.#service = { domain, suffix, port: listen.port, realmText: realmTextOf(membership) };
    this.#alarm = new Alarm(clock, () => this.#review());
    this.#review();
  }

  async close(): Promise<void> {
    this.#alarm.cancel();
    for (const key of [...this.#responders.keys()]) this.#withdraw(key);
    await Promise.all(this.#closing);
  }

  #review(): void {
    const { clock, random } = this.#options;
    const isReady = (): boolean => this.#options.isReady();
    const segments = isReady() ? this.#segments() : [];
    const wanted = new Map(segments.map((segment) => [`${segment.address}/${segment.prefixLength}`, segment]));
    for (const key of [...this.#responders.keys()]) if (!wanted.has(key)) this.#withdraw(key);
    for (const [key, segment] of wanted) {
      if (this.#responders.has(key)) continue;
      const failed = (error: Error): void => {
        this.#complain(messageOf(error));
        this.#withdraw(key);
      };
      this.#responders.set(key, new Responder({ clock, random, service: this.#service, isReady, failed }, segment));
    }
    this.#alarm.ringBy(clock.now() + REVIEW_MS);
  }

  #segments(): Segment[] {
    const { host } = this.#options.listen;
    try {
      const segments = currentSegments((address) => host === undefined || address === host);
      if (segments.length === 0) this.#complain(`no interface that is up has ${host ?? 'an IPv4 address'}`);
      return segments;
    } catch (error) {
      this.#complain(messageOf(error));
      return [];
    }
  }

  #withdraw(key: string): void {
    const closing = this.#responders.get(key)?.close();
    if (closing === undefined) return;
    this.#responders.delete(key);
    this.#closing.add(closing);
    void closing.then(() => this.#closing.delete(closing));
  }

  /** Devices that have the address are still served, so this does not stop the mediator. */
  #complain(cause: string): void {
    if (cause === this.#lastComplaint) return;
    this.#lastComplaint = cause;
    this.#options.log.error({ cause }, 'Cannot announce this mediator by mDNS. Still trying.');
  }
}
