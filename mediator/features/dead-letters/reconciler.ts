import { Alarm } from '../../../shared/base/clock.js';
import { RangeSet } from '../../../shared/base/collections.js';
import type { LetterClaims } from '../../../shared/protocol/gen/letters_pb.js';
import type { Needs } from '../../store/journal.js';
import type { Links } from '../../links/links.js';
import { type DeadLetters, isBeingRetried, isOfOneCopy, type Letter } from '../../queues/dead-letters.js';
import type { TupleManager } from '../../queues/tuple-manager.js';
import type { Conversation } from './conversation.js';

/** Letters that die together are asked about together. */
const GATHERING_MS = 200;
const ASK_AGAIN_MS = 5_000;
const CLAIMS_PER_QUESTION = 2_000;
/** The verdicts that are no rank. See `LetterAnswer` in idl/letters.proto. */
const VERDICT = { nothing: 0, over: -1, notYet: -2 } as const;
/** A rank is these bits, and above them how often the letter has moved. Neither ever falls. */
const HAS = { itself: 1, doubt: 2, finalCause: 4, values: 8, retry: 16, all: 31 } as const;

export interface ReconcilerParts {
  readonly deadLetters: DeadLetters;
  readonly links: Pick<Links, 'domains' | 'joined'>;
  readonly tuples: Pick<TupleManager, 'find'>;
}

/**
 * Several mediators may have held copies of one call, and one may have let its copy expire while another delivered its
 * own. So each new letter is put to every other mediator, as soon as that can be reached. A letter of a call that has
 * run goes, and of two letters of one call the one that says less.
 */
export class Reconciler {
  readonly #context: Needs<'domain' | 'clock'>;
  readonly #parts: ReconcilerParts;
  readonly #conversation: Conversation;
  readonly #isLeaving: (letter: Letter) => boolean;
  readonly #heard = new Map<string, WeakSet<Letter>>();
  readonly #asking = new Set<string>();
  readonly #alarm: Alarm;
  #isClosed = false;

  constructor(
    context: Needs<'domain' | 'clock'>,
    parts: ReconcilerParts,
    conversation: Conversation,
    isLeaving: (letter: Letter) => boolean,
  ) {
    this.#context = context;
    this.#parts = parts;
    this.#conversation = conversation;
    this.#isLeaving = isLeaving;
    this.#alarm = new Alarm(context.clock, () => parts.links.domains.forEach((domain) => this.#begin(domain)));
  }

  /** The domains that have yet to say what they know of its call. */
  unheardOf(letter: Letter): string[] {
    if (letter.record.confirmed) return [];
    return this.#parts.links.domains.filter((domain) => this.#heard.get(domain)?.has(letter) !== true);
  }

  /** The letter is new, or has changed its rank. */
  review(letter: Letter): void {
    if (letter.record.confirmed) this.#parts.deadLetters.update(letter, { confirmed: false });
    for (const heard of this.#heard.values()) heard.delete(letter);
    this.askSoon();
  }

  askSoon(delayMs = GATHERING_MS): void {
    if (!this.#isClosed && this.#parts.deadLetters.size > 0) this.#alarm.ringBy(this.#context.clock.now() + delayMs);
  }

  verdictsOn({ calls }: LetterClaims, claimant: string): number[] {
    return calls.flatMap(({ mailbox, lane, streamKey, seqs, ranks }) =>
      seqs.map((bigSeq, index) => {
        const seq = Number(bigSeq);
        const own = this.#parts.deadLetters.find(streamKey, seq);
        if (own === undefined) return this.#knowledgeOf(mailbox, lane, streamKey, seq);
        if (!this.#isSteady(own)) return VERDICT.notYet;
        return this.#giveWayTo(own, ranks[index] ?? 0, claimant) ? VERDICT.nothing : rankOf(own);
      }),
    );
  }

  close(): void {
    this.#isClosed = true;
    this.#alarm.cancel();
  }

  #knowledgeOf(mailboxName: string, laneKey: string, streamKey: string, seq: number): number {
    const mailbox = this.#parts.tuples.find(mailboxName);
    if (this.#parts.deadLetters.isOver(streamKey, seq) || mailbox?.marks.has(streamKey, seq) === true)
      return VERDICT.over;
    const lane = mailbox?.lanes.get(laneKey);
    const isStored = lane?.knownRows.lacking(streamKey, new RangeSet([seq, seq]), new Map()).runs === 0;
    return isStored || lane?.entries.withId(streamKey + seq) !== undefined ? VERDICT.notYet : VERDICT.nothing;
  }

  /** One that is on its way elsewhere must not make another go, since it is about to go itself. */
  #isSteady(letter: Letter): boolean {
    return this.#parts.deadLetters.has(letter) && !isBeingRetried(letter) && !this.#isLeaving(letter);
  }

  /** Removes the letter if the other has all that it has. The order is strict, so two never give way to each other. */
  #giveWayTo(own: Letter, rank: number, domain: string): boolean {
    const ownRank = rankOf(own);
    const [bits, ownBits] = [rank & HAS.all, ownRank & HAS.all];
    const winsTie = rank === ownRank ? domain < this.#context.domain : rank > ownRank;
    const isOutranked = bits === ownBits ? winsTie : (bits & ownBits) === ownBits;
    if (isOutranked) this.#parts.deadLetters.remove(own);
    else if (own.record.cause === 'purged' && (bits & ~ownBits & HAS.doubt) !== 0) {
      this.#parts.deadLetters.update(own, { mayHaveArrived: true });
      this.review(own);
    }
    return isOutranked;
  }

  #begin(domain: string): void {
    if (this.#asking.has(domain)) return this.askSoon(ASK_AGAIN_MS);
    const heard = this.#heard.get(domain) ?? new WeakSet();
    this.#heard.set(domain, heard);
    const open = [...this.#parts.deadLetters.all()].filter((letter) => !letter.record.confirmed && !heard.has(letter));
    this.#asking.add(domain);
    this.#ask(domain, open, heard);
  }

  #ask(domain: string, open: Letter[], heard: WeakSet<Letter>): void {
    if (open.length === 0) return void this.#asking.delete(domain);
    const byStream = new Map<string, [Letter, ...Letter[]]>();
    for (const letter of open.splice(0, CLAIMS_PER_QUESTION)) {
      const key = `${letter.route.mailbox} ${letter.route.streamKey}`;
      if (!this.#isSteady(letter)) this.askSoon(ASK_AGAIN_MS);
      else if (byStream.get(key)?.push(letter) === undefined) byStream.set(key, [letter]);
    }
    const calls = [...byStream.values()].map((letters) => {
      const { mailbox, laneKey: lane, streamKey } = letters[0].route;
      return { mailbox, lane, streamKey, seqs: letters.map(({ seq }) => BigInt(seq)), ranks: letters.map(rankOf) };
    });
    const ranks = calls.flatMap((some) => some.ranks);
    this.#conversation.askThen(domain, { case: 'claims', value: { calls } }, (answer) => {
      // The next link to the domain begins again.
      if (answer === undefined) return void this.#asking.delete(domain);
      [...byStream.values()].flat().forEach((letter, index) => {
        const verdict = answer.verdicts[index] ?? VERDICT.notYet;
        if (verdict === VERDICT.notYet || !this.#isSteady(letter) || rankOf(letter) !== ranks[index])
          return this.askSoon(ASK_AGAIN_MS);
        heard.add(letter);
        this.#conclude(letter, verdict, domain);
      });
      this.#ask(domain, open, heard);
    });
  }

  #conclude(letter: Letter, verdict: number, domain: string): void {
    const { deadLetters, links, tuples } = this.#parts;
    const { route, seq } = letter;
    // Marks follow a device, so those of the domain that delivered the call may be here by now.
    if (verdict === VERDICT.over || tuples.find(route.mailbox)?.marks.has(route.streamKey, seq) === true) {
      // A domain that had not heard of the purge may have delivered its copy.
      if (letter.record.cause === 'purged') deadLetters.update(letter, { mayHaveArrived: true });
      deadLetters.consumed(route.streamKey, seq);
    }
    if (verdict > 0) this.#giveWayTo(letter, verdict, domain);
    if (links.joined && this.unheardOf(letter).length === 0) deadLetters.update(letter, { confirmed: true });
  }
}

export function rankOf(letter: Letter): number {
  const { cause, progress, mayHaveArrived, tupleBytes, retry, moves } = letter.record;
  const hasDoubt = progress !== 'unknown' || (cause === 'purged' ? mayHaveArrived : !isOfOneCopy(letter));
  const bits =
    HAS.itself |
    (hasDoubt ? HAS.doubt : 0) |
    (isOfOneCopy(letter) ? 0 : HAS.finalCause) |
    (tupleBytes > 0 ? HAS.values : 0);
  return (retry?.accepted === true ? HAS.all : bits) + moves * (HAS.all + 1);
}

/** Orders two letters of one call, the one that says more first. */
export function bySubstance(a: Letter, b: Letter): number {
  return Number(isBeingRetried(b)) - Number(isBeingRetried(a)) || (rankOf(b) & HAS.all) - (rankOf(a) & HAS.all);
}
