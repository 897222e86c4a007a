import { nearestOwnSeq, revisionReaching } from '../../shared/protocol/replacing.js';
import { MOST_PREDECESSORS, type Tuple } from '../../shared/protocol/tuple.js';

/** Where a tuple is in its lane, and its header as a stand-in: enough to rewrite its row without reading it. */
export interface Place {
  readonly standIn: Tuple;
  readonly rank: number;
  readonly expiresAtMs: number;
}

/** The stand-ins in one mailbox. A restart forgets them, which leaves a few rows that could have been joined. */
export class StandIns {
  readonly #remembered: { count: number };
  /** In order of seq. */
  readonly #byStream = new Map<string, Place[]>();

  constructor(remembered: { count: number }) {
    this.#remembered = remembered;
  }

  get isEmpty(): boolean {
    return this.#byStream.size === 0;
  }

  find(streamKey: string, seq: number): Tuple | undefined {
    const places = this.#byStream.get(streamKey) ?? [];
    const standIn = places[indexFrom(places, seq)]?.standIn;
    return standIn?.seq === seq ? standIn : undefined;
  }

  add(place: Place): void {
    const { route, seq } = place.standIn;
    this.delete(route.streamKey, seq);
    const places = this.#byStream.get(route.streamKey) ?? [];
    places.splice(indexFrom(places, seq), 0, place);
    this.#byStream.set(route.streamKey, places);
    this.#remembered.count++;
  }

  delete(streamKey: string, seq: number): void {
    const places = this.#byStream.get(streamKey);
    if (places === undefined || this.find(streamKey, seq) === undefined) return;
    places.splice(indexFrom(places, seq), 1);
    if (places.length === 0) this.#byStream.delete(streamKey);
    this.#remembered.count--;
  }

  /** Takes out the neighbours that can be one with this stand-in. Returns that one, and the ids that it covers. */
  join(place: Place): { joined: Place; covered: string[] } {
    const { streamKey } = place.standIn.route;
    const covered: string[] = [];
    let joined = place;
    this.delete(streamKey, place.standIn.seq);
    for (;;) {
      const places = this.#byStream.get(streamKey) ?? [];
      const index = indexFrom(places, joined.standIn.seq);
      const [before, behind] = [places[index - 1], places[index]];
      const withBefore = before && joinTwo(before, joined);
      const [both, neighbour] = withBefore ? [withBefore, before] : [behind && joinTwo(joined, behind), behind];
      if (both === undefined || neighbour === undefined) return { joined, covered };
      covered.push((withBefore ? neighbour : joined).standIn.id);
      this.delete(streamKey, neighbour.standIn.seq);
      joined = both;
    }
  }

  expire(nowMs: number): void {
    for (const [streamKey, places] of this.#byStream) {
      const live = places.filter(({ expiresAtMs }) => expiresAtMs > nowMs);
      this.#remembered.count -= places.length - live.length;
      if (live.length === 0) this.#byStream.delete(streamKey);
      else this.#byStream.set(streamKey, live);
    }
  }
}

/** Of the first place with that seq or a higher one. */
function indexFrom(places: readonly Place[], seq: number): number {
  let [low, high] = [0, places.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if ((places[middle]?.standIn.seq ?? seq) < seq) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** There is none if a call lies between them, or the earlier has the longer lease, since successors may name that. */
function joinTwo(earlier: Place, later: Place): Place | undefined {
  const { seq, after: earlierAfter } = earlier.standIn;
  const reached = nearestOwnSeq(later.standIn.after);
  if (reached > seq) return undefined;
  if (reached <= nearestOwnSeq(earlierAfter)) return later;
  const [named, ...further] = later.standIn.after;
  const outlivesMs = named?.seq === seq ? named.outlivesMs : Math.ceil(earlier.expiresAtMs - later.expiresAtMs);
  if (outlivesMs > 0) return undefined;
  const inherited = earlierAfter.map((one) => ({ ...one, outlivesMs: one.outlivesMs + outlivesMs }));
  const others = further.filter(
    (one) =>
      (one.stream !== undefined || one.seq <= nearestOwnSeq(earlierAfter)) &&
      !inherited.some((known) => known.stream === one.stream && known.seq === one.seq),
  );
  const all = [...inherited, ...others];
  if (all.length > MOST_PREDECESSORS) return undefined;
  const own = all.filter(({ stream }) => stream === undefined).sort((a, b) => b.seq - a.seq);
  const after = [...own, ...all.filter(({ stream }) => stream !== undefined)];
  const revision = revisionReaching(later.standIn, after, reached);
  return { ...later, standIn: later.standIn.with({ after, revision }).detach() };
}
