import { EsperantoError, invalid, quote } from '../../../shared/base/errors.js';
import { isService, serviceIn, tryParseAddress } from '../../../shared/protocol/address.js';
import type { PurgeOrder, PurgeOrders } from '../../../shared/protocol/gen/letters_pb.js';
import type { AddressPurgeView } from '../../api-views.js';
import type { Needs } from '../../store/journal.js';
import type { Links } from '../../links/links.js';
import type { DeadLetters } from '../../queues/dead-letters.js';
import { orderOf, type Purge } from '../../queues/purges.js';
import type { TupleManager } from '../../queues/tuple-manager.js';
import type { Neighbours } from '../../routing/neighbours.js';
import type { Conversation } from './conversation.js';

type Context = Needs<'domain' | 'clock' | 'log' | 'journal'>;
type Tally = Pick<AddressPurgeView, 'calls' | 'events' | 'left'>;

/** Clocks are compared over the network, so a call that is made at once after a purge could seem to be from before it. */
const SETTLING_MS = 500;
const MOST_PURGES = 100_000;
const ORDERS_PER_QUESTION = 500;

export interface PurgerParts {
  readonly deadLetters: DeadLetters;
  readonly links: Pick<Links, 'domains'>;
  readonly neighbours: Pick<Neighbours, 'acquaintanceOf' | 'hopTo'>;
  readonly tuples: Pick<TupleManager, 'purges' | 'find' | 'all'>;
}

/** Puts a purge in force in every domain, and has each go through what it holds for the address. */
export class Purger {
  readonly #context: Context;
  readonly #parts: PurgerParts;
  readonly #conversation: Conversation;

  constructor(context: Context, parts: PurgerParts, conversation: Conversation) {
    this.#context = context;
    this.#parts = parts;
    this.#conversation = conversation;
    parts.tuples.purges.hasLetter = ({ route, seq }) =>
      parts.deadLetters.find(route.streamKey, seq)?.record.cause === 'purged';
  }

  /** Finishes what a crash cut short. Until then nothing that is purged gets out. */
  resume(): void {
    this.#carryOut([...this.#parts.tuples.purges.inForce.values()]).catch((error: unknown) =>
      this.#context.journal.complain(error, 'A purge cannot be finished.'),
    );
  }

  async order(address: unknown): Promise<AddressPurgeView> {
    const { clock, domain, log } = this.#context;
    const { links, tuples } = this.#parts;
    if (typeof address !== 'string' || !isPurgeable(address))
      throw invalid(
        `${quote(address)} cannot be purged. Give a device like robot-7@north, a peer like robot-7@north/arm, or service:NAME.`,
      );
    if (tuples.purges.inForce.size >= MOST_PURGES && !tuples.purges.inForce.has(address)) {
      const message = `${MOST_PURGES} purges are in force. Each ends after limits.leaseMs, so try again later.`;
      throw new EsperantoError('resource_exhausted', message);
    }
    const purge = { address, id: `${domain} ${clock.wall()}`, atMs: clock.now() };
    const domains = links.domains.toSorted();
    tuples.purges.add(purge);
    const [own, answers] = await Promise.all([
      this.#carryOut([purge]),
      Promise.all(domains.map((other) => this.#tell(other, [purge]))),
      new Promise<void>((resolve) => clock.after(SETTLING_MS, resolve)),
    ]);
    const tally = sumOf([own, ...answers.flatMap((answer) => answer ?? [])]);
    log.warn({ address, ...tally }, 'What waited for an address was purged.');
    return { address, ...tally, unasked: domains.filter((_, index) => answers[index] === undefined) };
  }

  /** Another mediator has told of these. */
  take({ orders }: PurgeOrders): Promise<Tally> {
    const purges = orders.filter(({ address, at }) => isPurgeable(address) && Number.isFinite(at)).map(this.#read);
    return this.#carryOut(purges.filter((purge) => this.#parts.tuples.purges.add(purge)));
  }

  /** The domain may have been out of reach when a purge was ordered. */
  linked(domain: string): void {
    const all =
      this.#parts.neighbours.acquaintanceOf(domain)?.unheardOf([...this.#parts.tuples.purges.inForce.values()]) ?? [];
    while (all.length > 0) void this.#tell(domain, all.splice(0, ORDERS_PER_QUESTION));
  }

  readonly #read = ({ address, id, at }: PurgeOrder): Purge => ({
    address,
    id,
    atMs: Math.min(at, this.#context.clock.now()),
  });

  async #tell(domain: string, purges: readonly Purge[]): Promise<Tally | undefined> {
    const hop = this.#parts.neighbours.hopTo(domain);
    if (hop === undefined) return undefined;
    const orders = purges.map((purge) => orderOf(purge, hop.toPeerTime(purge.atMs)));
    return (await this.#conversation.ask(domain, { case: 'purgeOrders', value: { orders } }))?.purged;
  }

  async #carryOut(purges: readonly Purge[]): Promise<Tally> {
    const { deadLetters, tuples } = this.#parts;
    const tallies: Tally[] = [];
    for (const { address } of purges) {
      const [name = '', peer] = address.split('/');
      const service = serviceIn(name);
      const mailboxes = service
        ? [...tuples.all()].filter((one) => serviceIn(one.name) === service)
        : [tuples.find(name)];
      const lanes = mailboxes.flatMap((one) =>
        peer === undefined ? [...(one?.lanes.values() ?? [])] : (one?.lanesOf(peer) ?? []),
      );
      for (const lane of lanes) tallies.push(await this.#parts.tuples.purges.empty(lane));
    }
    if (purges.length > 0 && !(await new Promise((resolve) => deadLetters.whenSaved(resolve))))
      throw new EsperantoError('resource_exhausted', `The disk of ${this.#context.domain} is full. Free some space.`);
    return sumOf(tallies);
  }
}

function isPurgeable(address: string): boolean {
  return tryParseAddress(address)?.kind === 'device' || isService(address);
}

function sumOf(tallies: readonly Tally[]): Tally {
  const total = (name: keyof Tally): number => tallies.reduce((sum, tally) => sum + tally[name], 0);
  return { calls: total('calls'), events: total('events'), left: total('left') };
}
