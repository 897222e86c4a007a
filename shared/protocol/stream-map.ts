import { SeqMap } from '../base/seq-map.js';

/** Values by a tuple's stream and seq. Joining the two into one key would cost a new string and its hash each time. */
export class StreamMap<Value extends object> {
  size = 0;
  readonly #streams = new Map<string, SeqMap<Value>>();
  /** The stream that was last to become empty. It is kept, because steady talk empties it again and again. */
  #idleStream: string | undefined;

  get(stream: string, seq: number): Value | undefined {
    return this.#streams.get(stream)?.get(seq);
  }

  set(stream: string, seq: number, value: Value): void {
    let bySeq = this.#streams.get(stream);
    if (bySeq === undefined) this.#streams.set(stream, (bySeq = new SeqMap()));
    this.size -= bySeq.size;
    bySeq.set(seq, value);
    this.size += bySeq.size;
  }

  delete(stream: string, seq: number): void {
    const bySeq = this.#streams.get(stream);
    if (bySeq?.delete(seq) !== true) return;
    this.size--;
    if (bySeq.size > 0 || stream === this.#idleStream) return;
    if (this.#idleStream !== undefined && this.#streams.get(this.#idleStream)?.size === 0)
      this.#streams.delete(this.#idleStream);
    this.#idleStream = stream;
  }

  /** A copy, each stream's by rising seq. */
  values(): Value[] {
    if (this.size === 0) return [];
    return [...this.#streams.values()].flatMap((bySeq) => bySeq.entries().map(([, value]) => value));
  }
}
