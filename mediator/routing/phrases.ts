// Announcements between mediators name by numbers what has crossed before: filters, names of subscriptions, and devices.
import { create, toBinary } from '@bufbuild/protobuf';
import { MalformedError } from '../../shared/base/bytes.js';
import { RangeSet } from '../../shared/base/collections.js';
import { MIB } from '../../shared/base/limits.js';
import { encodeControl } from '../../shared/protocol/batch.js';
import {
  type Announce,
  AnnounceSchema,
  type Changes,
  type Phrase,
  type Presence,
  PresenceSchema,
  type Subscription,
  SubscriptionSchema,
} from '../../shared/protocol/gen/pdu_pb.js';
import type { Hop } from '../../shared/protocol/hop.js';
import { compareEpochs, type Directory, UNCHANGED } from './directory.js';

/** Every other mediator keeps a copy of the book, so it is begun anew when it is well above what may be in use. */
const BOOK = { phrases: 512, phrasesPerDevice: 4, bytes: 4 * MIB } as const;
/** How a process numbers the subscriptions that have no name. */
const COUNTED_ID = /^\.[1-9]\d{0,8}$/;
const STEPS_PER_CHANGE = 4;

type Outlet = Pick<Hop<object>, 'control' | 'encodedControl'>;

interface Entry {
  readonly number: number;
  readonly subscription: Subscription;
}

/** An announcement in numbers. */
interface Coded {
  /** 0 unless the device is connected here. */
  readonly alias: number;
  readonly codes: number[];
  /** Set if it is one of the `Changes`. */
  readonly steps: number[] | undefined;
  readonly entries: readonly Entry[];
  /** As a message of its own, once a reader has needed that. */
  bytes?: Uint8Array;
}

/** One process of another domain, which keeps its copy of the book from one pipe to the next. */
interface Reader {
  whenDelivered(callback: () => void): void;
}

/** The numbers of one volume of the book that a reader has. */
interface Copy {
  readonly volume: number;
  readonly heard: RangeSet;
  /** Also those that are still on their way over `hop`. */
  told: RangeSet;
  hop: Outlet;
}

/** Whether `Changes` can hold it. */
export function isSingleChange({ whole, subscribe, unsubscribe, lacking }: Announce): boolean {
  return !whole && subscribe.length + unsubscribe.length === 1 && lacking.length === 0;
}

/** The numbers that this mediator has given out. They are the same for all readers, so that relays can share the bytes. */
export class Phrasebook {
  readonly #domain: string;
  readonly #entries = new Map<string, Entry>();
  readonly #aliases = new Map<string, number>();
  #coded = new WeakMap<Announce, Coded>();
  readonly #copies = new WeakMap<Reader, Copy>();
  #volume = 0;
  #bytes = 0;

  constructor(domain: string) {
    this.#domain = domain;
  }

  get #size(): number {
    return this.#entries.size + this.#aliases.size;
  }

  makeRoom(connectedDevices: number): void {
    if (this.#size <= BOOK.phrases + BOOK.phrasesPerDevice * connectedDevices && this.#bytes <= BOOK.bytes) return;
    this.#entries.clear();
    this.#aliases.clear();
    this.#coded = new WeakMap();
    this.#bytes = 0;
    this.#volume++;
  }

  /** With `areChanges`, nothing but its subscriptions has changed since the revision before each. */
  send(reader: Reader, hop: Outlet, announces: readonly Announce[], { areChanges }: { areChanges: boolean }): void {
    const { told, heard } = this.#copyOf(reader, hop);
    const taught: number[] = [];
    const teach = (number: number): boolean => {
      if (told.has(number)) return false;
      told.add(number);
      taught.push(number);
      return true;
    };
    let steps: number[] = [];
    const sendSteps = (): void => {
      if (steps.length > 0) hop.control({ case: 'changes', value: { steps } });
      steps = [];
    };
    for (const announce of announces) {
      const coded = this.#coded.get(announce) ?? this.#code(announce);
      const { alias, codes, entries } = coded;
      this.#coded.set(announce, coded);
      for (const entry of entries) if (teach(entry.number)) hop.control({ case: 'phrase', value: entry });
      if (areChanges && coded.steps !== undefined && told.has(alias)) steps.push(...coded.steps);
      else {
        sendSteps();
        coded.bytes ??= encodeControl({ case: 'announce', value: { ...announce, subscribe: [], alias, codes } });
        hop.encodedControl(coded.bytes);
        if (alias > 0) teach(alias);
      }
    }
    sendSteps();
    if (taught.length > 0) reader.whenDelivered(() => taught.forEach((number) => heard.add(number)));
  }

  #copyOf(reader: Reader, hop: Outlet): Copy {
    let copy = this.#copies.get(reader);
    if (copy?.volume !== this.#volume) {
      if (copy !== undefined) hop.control({ case: 'phrase', value: {} });
      copy = { volume: this.#volume, heard: new RangeSet(), told: new RangeSet(), hop };
      this.#copies.set(reader, copy);
    }
    if (copy.hop !== hop) [copy.told, copy.hop] = [new RangeSet(copy.heard.bounds), hop];
    return copy;
  }

  #code(announce: Announce): Coded {
    const { presence = create(PresenceSchema), subscribe, unsubscribe } = announce;
    const entries: Entry[] = [];
    const numberOf = (subscription: Subscription): number => {
      const entry = this.#entryOf(subscription);
      entries.push(entry);
      return entry.number;
    };
    const codeOf = (id: string, stateFile = ''): number => {
      const ending = id.startsWith(presence.process) ? id.slice(presence.process.length) : '';
      if (stateFile === '' && COUNTED_ID.test(ending)) return 2 * Number(ending.slice(1)) + 1;
      return 2 * numberOf(create(SubscriptionSchema, { id, stateFile }));
    };
    const codes = subscribe.flatMap((one) => [
      codeOf(one.id, one.stateFile),
      numberOf({ ...one, id: '', stateFile: '' }),
    ]);
    const alias = presence.online && presence.host === this.#domain ? this.#aliasOf(presence) : 0;
    const steps =
      alias > 0 && isSingleChange(announce)
        ? [alias, presence.revision, ...codes, ...unsubscribe.flatMap((id) => [codeOf(id), 0])]
        : undefined;
    return { alias, codes, steps, entries };
  }

  #entryOf(subscription: Subscription): Entry {
    const key = Buffer.from(toBinary(SubscriptionSchema, subscription)).toString('latin1');
    const known = this.#entries.get(key);
    if (known !== undefined) return known;
    const entry = { number: this.#size + 1, subscription };
    this.#entries.set(key, entry);
    this.#bytes += key.length;
    return entry;
  }

  #aliasOf({ device, process, generation, attachment }: Presence): number {
    const key = `${device} ${process} ${generation} ${attachment}`;
    const alias = this.#aliases.get(key) ?? this.#size + 1;
    this.#aliases.set(key, alias);
    return alias;
  }
}

type Attachment = Pick<Presence, 'device' | 'process' | 'generation' | 'attachment'>;

/** The copy of another mediator's book. */
export class PhraseReader {
  readonly #phrases = new Map<number, Subscription>();
  readonly #aliases = new Map<number, Attachment>();

  learn({ number, subscription }: Phrase): void {
    if (subscription !== undefined) return void this.#phrases.set(number, subscription);
    this.#phrases.clear();
    this.#aliases.clear();
  }

  /** The announcement with its subscriptions in full. */
  expand(announce: Announce): Announce {
    const { presence, alias, codes } = announce;
    if (presence === undefined) return announce;
    const { device, process, generation, attachment } = presence;
    if (alias > 0) this.#aliases.set(alias, { device, process, generation, attachment });
    const subscribe = [...announce.subscribe];
    for (let place = 0; place < codes.length; place += 2)
      subscribe.push(this.#subscriptionOf(process, codes[place], codes[place + 1]));
    return { ...announce, subscribe, alias: 0, codes: [] };
  }

  /** Each is made only once the one before it is in the directory, from which it takes the rest of its presence. */
  *announcementsIn({ steps }: Changes, host: string, directory: Directory): Generator<Announce> {
    for (let place = 0; place < steps.length; place += STEPS_PER_CHANGE) {
      const [alias = 0, revision = 0, code, terms] = steps.slice(place, place + STEPS_PER_CHANGE);
      const attachment = this.#aliases.get(alias);
      if (attachment === undefined) throw new MalformedError('a change is of no known device');
      const { device, process } = attachment;
      const known = directory.find(device);
      // Of any other attachment the directory takes no change: it finds that stale, or asks for the whole.
      const isKnown = known?.process === process && compareEpochs(known, attachment) === 0;
      const rest = isKnown ? directory.announcement(known, UNCHANGED).presence : undefined;
      const news = { ...attachment, revision, host, online: true, rehostings: 0 };
      const presence = { ...(rest ?? create(PresenceSchema)), ...news };
      const change =
        terms === 0
          ? { unsubscribe: [this.#nameOf(process, code).id] }
          : { subscribe: [this.#subscriptionOf(process, code, terms)] };
      yield create(AnnounceSchema, { presence, ...change });
    }
  }

  #subscriptionOf(process: string, code: number | undefined, terms = 0): Subscription {
    const { id, stateFile } = this.#nameOf(process, code);
    return { ...this.#phrase(terms), id, stateFile };
  }

  #nameOf(process: string, code = 0): Pick<Subscription, 'id' | 'stateFile'> {
    return code % 2 === 1 ? { id: `${process}.${(code - 1) / 2}`, stateFile: '' } : this.#phrase(code / 2);
  }

  #phrase(number: number): Subscription {
    const phrase = this.#phrases.get(number);
    if (phrase === undefined) throw new MalformedError('an announcement names a phrase that was never sent');
    return phrase;
  }
}
