import type { RemoteInfo } from 'node:dgram';
import type { BlockList } from 'node:net';
import multicastDns from 'multicast-dns';
import { Alarm, type Clock } from '../../base/clock.js';
import type { Random } from '../../base/random.js';
import {
  ALL_SERVICES,
  type DnsRecord,
  isSameName,
  MDNS_GROUP,
  recordsOf,
  type Segment,
  type Service,
  SERVICE,
  subnetOf,
} from './records.js';

// These four are RFC 6762's, from sections 10, 6.7, 6 and 6 again.
const TTL_SECONDS = 120;
const ONE_SHOT_TTL_SECONDS = 10;
const MULTICAST_INTERVAL_MS = 1_000;
const MULTICAST_DELAY_MS = { least: 20, spread: 100 } as const;
const MOST_ANSWERS_PER_SECOND = 2_000;
const MOST_QUESTIONS = 64;
const SERVICE_LISTING: DnsRecord = { type: 'PTR', name: ALL_SERVICES, data: SERVICE };

export interface ResponderOptions {
  readonly clock: Clock;
  readonly random: Random;
  readonly service: Service;
  isReady(): boolean;
  failed(error: Error): void;
}

/** Speaks for a mediator on one segment, from its announcement to its goodbye. */
export class Responder {
  readonly #options: ResponderOptions;
  readonly #records: readonly DnsRecord[];
  readonly #subnet: BlockList;
  readonly #mdns: multicastDns.MulticastDNS;
  readonly #alarm: Alarm;
  #announcementsLeft = 2;
  #multicastAtMs = -Infinity;
  #second = { startMs: -Infinity, answers: 0 };

  constructor(options: ResponderOptions, segment: Segment) {
    this.#options = options;
    this.#records = recordsOf(options.service, segment.address);
    this.#subnet = subnetOf(segment);
    // A socket that is bound to one address hears no multicast.
    this.#mdns = multicastDns({ interface: segment.address, bind: '0.0.0.0' });
    this.#mdns.on('error', (error) => options.failed(error));
    this.#mdns.on('query', (query, from) => this.#answer(query, from));
    this.#alarm = new Alarm(options.clock, () => this.#multicast());
    this.#multicast();
  }

  /** Has caches forget the mediator. */
  close(): Promise<void> {
    this.#alarm.cancel();
    this.#mdns.removeAllListeners('query');
    const goodbye = this.#records.map((record) => ({ ...record, ttl: 0 }));
    return new Promise((resolve) => this.#mdns.respond(goodbye, () => this.#mdns.destroy(resolve)));
  }

  #answer({ id, questions, answers: known }: multicastDns.QueryPacket, from: RemoteInfo): void {
    // The socket hears every interface. Answering beyond the subnet would also let strangers aim answers at others.
    if (questions.length > MOST_QUESTIONS || from.port === 0 || !this.#subnet.check(from.address)) return;
    const answers = [...this.#records, SERVICE_LISTING].filter((record) =>
      questions.some((question) => isAskedFor(record, question)),
    );
    if (answers.every((record) => isKnown(record, known)) || !this.#options.isReady()) return;
    if (from.port === MDNS_GROUP.port) return this.#multicastSoon();
    if (!this.#mayAnswer()) return;
    const brief = (record: DnsRecord): DnsRecord => ({ ...record, ...{ ttl: ONE_SHOT_TTL_SECONDS } });
    const response = {
      id,
      questions: questions.filter((question) => answers.some((record) => isAskedFor(record, question))),
      answers: answers.map(brief),
      additionals: this.#records.filter((record) => !answers.includes(record)).map(brief),
    };
    this.#mdns.respond(response, from);
  }

  #mayAnswer(): boolean {
    const nowMs = this.#options.clock.now();
    if (nowMs - this.#second.startMs >= 1_000) this.#second = { startMs: nowMs, answers: 0 };
    return ++this.#second.answers <= MOST_ANSWERS_PER_SECOND;
  }

  #multicastSoon(): void {
    const { clock, random } = this.#options;
    const delayMs = MULTICAST_DELAY_MS.least + MULTICAST_DELAY_MS.spread * random.fraction();
    this.#alarm.ringBy(Math.max(clock.now() + delayMs, this.#multicastAtMs + MULTICAST_INTERVAL_MS));
  }

  #multicast(): void {
    if (!this.#options.isReady()) return;
    this.#multicastAtMs = this.#options.clock.now();
    const records = [...this.#records, SERVICE_LISTING];
    this.#mdns.respond(records.map((record) => ({ ...record, ttl: TTL_SECONDS, flush: record.type !== 'PTR' })));
    if (--this.#announcementsLeft > 0) this.#multicastSoon();
  }
}

function isAskedFor(record: DnsRecord, { name, type }: { name: string; type: string }): boolean {
  return (type === record.type || type === 'ANY') && isSameName(name, record.name);
}

/** A browser lists the pointers that it has, and needs none that is less than half spent (RFC 6762, 7.1). */
function isKnown(record: DnsRecord, known: readonly DnsRecord[]): boolean {
  return (
    record.type === 'PTR' &&
    known.some((one) => one.type === 'PTR' && isSameName(one.data, record.data) && (one.ttl ?? 0) >= TTL_SECONDS / 2)
  );
}
