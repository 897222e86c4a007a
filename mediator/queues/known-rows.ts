import { BoundedMap, RangeSet } from '../../shared/base/collections.js';
import { MIB } from '../../shared/base/limits.js';

/** About 30,000 streams. */
const STREAMS_BYTES = 16 * MIB;
const STREAM_BYTES = 400;

/**
 * The calls and replies that a lane is sure to have in its store, so that their senders need not send them again. After
 * a restart it knows none, and each is sent once more.
 */
export class KnownRows {
  readonly #streams = new BoundedMap<{ readonly seqs: RangeSet; readonly revisions: Map<number, number> }>(
    STREAMS_BYTES,
  );

  add(streamKey: string, seq: number, revision: number): void {
    let stream = this.#streams.get(streamKey);
    if (stream === undefined)
      this.#streams.set(streamKey, (stream = { seqs: new RangeSet(), revisions: new Map() }), STREAM_BYTES);
    stream.seqs.add(seq);
    if (revision > (stream.revisions.get(seq) ?? 0)) stream.revisions.set(seq, revision);
  }

  delete(streamKey: string, seq: number): void {
    const stream = this.#streams.get(streamKey);
    stream?.seqs.delete(seq);
    stream?.revisions.delete(seq);
  }

  /** Those of the seqs for which it knows no row, or only one of a lower revision than `revised` pairs with it. */
  lacking(streamKey: string, seqs: RangeSet, revised: ReadonlyMap<number, number>): RangeSet {
    const stream = this.#streams.get(streamKey);
    if (stream === undefined) return seqs;
    const lacking = seqs.without(stream.seqs);
    for (const [seq, revision] of revised)
      if (revision > (stream.revisions.get(seq) ?? 0) && seqs.has(seq)) lacking.add(seq);
    return lacking;
  }
}
