import { Alarm } from '../../shared/base/clock.js';
import type { Announce } from '../../shared/protocol/gen/pdu_pb.js';
import type { Needs } from '../store/journal.js';
import type { Acquaintance } from './acquaintance.js';
import { type Directory, isWithheld, type Location, type SubscriptionChange } from './directory.js';
import type { Neighbours } from './neighbours.js';
import { isSingleChange, Phrasebook } from './phrases.js';

type Context = Needs<'domain' | 'clock'>;

/** How long changes of subscriptions wait for the answers to those before them, so that they can go together. */
const GATHERING_MS = 250;
const MOST_GATHERED = 4_096;

/** Tells the other mediators of devices and their subscriptions, and after a break only what they have missed. */
export class Announcer {
  /** Those with a change of which the others have yet to be told. */
  readonly gatheredDevices = new Set<string>();
  readonly #context: Context;
  readonly #directory: Directory;
  readonly #neighbours: Neighbours;
  readonly #book: Phrasebook;
  /** Of each device's latest change. One that has not changed since it was restored has none. */
  readonly #editions = new Map<string, number>();
  /** The devices whose listings are just as their hosts gave them. */
  readonly #firstHand = new Set<string>();
  readonly #connected = new Set<string>();
  readonly #gathered: Announce[] = [];
  readonly #unconfirmed: (() => void)[] = [];
  readonly #alarm: Alarm;
  #openRounds = 0;
  #isDue = false;

  constructor(context: Context, { directory, neighbours }: { directory: Directory; neighbours: Neighbours }) {
    this.#context = context;
    this.#directory = directory;
    this.#neighbours = neighbours;
    this.#book = new Phrasebook(context.domain);
    this.#alarm = new Alarm(context.clock, () => this.#beginRound());
    neighbours.beforeAsking = () => this.flush();
    directory.listen({
      located: (device, now) => {
        if (now === undefined) this.#editions.delete(device);
        else this.#editions.set(device, neighbours.nextEdition());
        if (now?.online === true && now.host === context.domain) this.#connected.add(device);
        else this.#connected.delete(device);
        this.#firstHand.delete(device);
      },
    });
  }

  /** Makes a change here, and tells everyone. */
  publish(location: Location, change: SubscriptionChange): void {
    this.flush();
    this.#send(this.#neighbours.reachable, [this.#directory.announcement(location, change)], false);
    this.#directory.update(location, change);
    this.#editions.set(location.device, this.#neighbours.noteNews());
  }

  /** Likewise, for a connected device of which only the subscriptions change. The others may hear a little later. */
  publishSubscriptions(location: Location, change: SubscriptionChange): void {
    if (this.#neighbours.reachable.length === 0) return this.publish(location, change);
    const announce = this.#directory.announcement(location, change);
    if (!isSingleChange(announce)) return this.publish(location, change);
    this.#gathered.push(announce);
    this.gatheredDevices.add(location.device);
    this.#directory.update(location, change);
    if (this.#gathered.length >= MOST_GATHERED) this.flush();
    this.#planRound();
  }

  /** Calls back once every mediator within reach has all the changes so far. One question serves all who wait. */
  confirm(callback: () => void): void {
    if (this.#neighbours.reachable.length === 0) return callback();
    this.#unconfirmed.push(callback);
    this.#planRound();
  }

  flushFor(device: string): void {
    if (this.gatheredDevices.has(device)) this.flush();
  }

  flush(): void {
    if (this.#gathered.length === 0) return;
    this.#send(this.#neighbours.reachable, this.#gathered.splice(0), true);
    const edition = this.#neighbours.noteNews();
    for (const device of this.gatheredDevices) this.#editions.set(device, edition);
    this.gatheredDevices.clear();
  }

  /** All that is known of the device, to one domain. */
  tell(domain: string, device: string): void {
    const location = this.#directory.find(device);
    if (location === undefined) return;
    this.flushFor(device);
    this.#send([domain], [this.#directory.announcement(location)], false);
  }

  /** Its host need not be told what it has said itself. */
  noteFirstHand(device: string): void {
    this.#firstHand.add(device);
  }

  /** Each host speaks for its own devices. We add the neighbour's, in case it has lost its disk or was given some. */
  brief(domain: string, acquaintance: Acquaintance): void {
    for (const { device, host } of this.#directory.all()) {
      if (host !== this.#context.domain) continue;
      // A host that lacks the text of a subscription asks for it by announcing that.
      if (this.#editionOf(device) > acquaintance.edition || this.#directory.subscriptionsOf(device).some(isWithheld))
        this.tell(domain, device);
    }
    const isNew = acquaintance.edition === 0;
    this.#passOn(
      domain,
      acquaintance,
      ({ device, host }) => host === domain && (isNew || !this.#firstHand.has(device)),
    );
  }

  /** The devices whose hosts we cannot reach, and which therefore may not be able to speak for them. */
  tellOfSilent(domain: string, acquaintance: Acquaintance): void {
    const isSilent = ({ host }: Location): boolean =>
      host !== this.#context.domain && this.#neighbours.hopTo(host) === undefined;
    this.#passOn(domain, acquaintance, isSilent);
  }

  close(): void {
    this.#alarm.cancel();
  }

  #editionOf(device: string): number {
    return this.#editions.get(device) ?? 1;
  }

  #passOn(domain: string, acquaintance: Acquaintance, isWanted: (location: Location) => boolean): void {
    const { hearsay } = acquaintance;
    const hosts = new Set<string>();
    for (const location of this.#directory.all()) {
      const { device, host } = location;
      if (!isWanted(location) || this.#editionOf(device) <= (hearsay.get(host) ?? 0)) continue;
      hosts.add(host);
      this.tell(domain, device);
    }
    const edition = this.#neighbours.nextEdition();
    if (hosts.size > 0) acquaintance.whenDelivered(() => hosts.forEach((host) => hearsay.set(host, edition)));
  }

  /** Each domain hears only the subscriptions that its events can match. */
  #send(domains: readonly string[], announces: readonly Announce[], areChanges: boolean): void {
    const { policy } = this.#neighbours;
    this.#book.makeRoom(this.#connected.size);
    const bound = new Set(
      announces.flatMap(({ presence }) =>
        presence ? [presence.host, ...presence.stays.map(({ domain }) => domain)] : [],
      ),
    );
    for (const domain of domains) {
      const [hop, reader] = [this.#neighbours.hopTo(domain), this.#neighbours.acquaintanceOf(domain)];
      if (hop === undefined || reader === undefined) continue;
      policy.introduce(domain, [...bound]);
      const told = announces.map((announce) => policy.announcementFor(domain, announce));
      this.#book.send(reader, hop, told, { areChanges });
    }
  }

  #planRound(): void {
    const { clock } = this.#context;
    if (this.#openRounds > 0) return this.#alarm.ringBy(clock.now() + GATHERING_MS);
    if (!this.#isDue) clock.soon(() => this.#beginRound());
    this.#isDue = true;
  }

  #beginRound(): void {
    const waiting = this.#unconfirmed.splice(0);
    this.#isDue = false;
    this.#alarm.cancel();
    this.flush();
    if (waiting.length === 0) return;
    this.#openRounds++;
    this.#neighbours.ask({ impatient: false, isReceiptEnough: true }, () => {
      this.#openRounds--;
      for (const callback of waiting) callback();
      if (this.#gathered.length + this.#unconfirmed.length > 0) this.#planRound();
    });
  }
}
