// What an operator remembers of a call, which is seldom exact. Nothing here minds letter case.

/** With the quotes and punctuation that come along when an id is copied from a log. */
const CALL_ID = /^["'`(]*([\w-]{0,32}?)(?:(?:^|\.)(\d{1,15}))?["'`).,;:]*$/;

/** An id such as `k3Jx9_Qw.17`, or part of its stream, or its number, or both. */
export class IdPattern {
  private constructor(
    readonly text: string,
    private readonly stream: string,
    readonly seq: number | undefined,
  ) {}

  static parse(text: string): IdPattern | undefined {
    const [, stream = '', seq] = CALL_ID.exec(text) ?? [];
    if (stream === '' && seq === undefined) return undefined;
    return new IdPattern(text, stream.toLowerCase(), seq === undefined ? undefined : Number(seq));
  }

  hasStream(stream: string): boolean {
    return stream.toLowerCase().includes(this.stream);
  }

  /** Whether it was given whole, and is this one. */
  is(id: string): boolean {
    return id.toLowerCase() === `${this.stream}.${this.seq}`;
  }
}

/** A device or shared space, and perhaps one of its peers. */
export class NamePattern {
  readonly peer: string | undefined;
  readonly #name: string;

  /** Any name that contains a fragment matches. Otherwise `van-1` finds van-1@north, but not van-10@north. */
  constructor(
    readonly text: string,
    readonly isFragment: boolean,
  ) {
    const [name = '', peer] = text.toLowerCase().split('/');
    this.#name = name;
    this.peer = peer || undefined;
  }

  /** `lane` is left out where it is not known, or is not a peer's. */
  matches(mailbox: string, lane?: string): boolean {
    const [name, peer] = [mailbox.toLowerCase(), lane?.toLowerCase()];
    if (this.peer !== undefined && peer?.startsWith(this.peer) === false) return false;
    if (!this.isFragment) return name === this.#name || name.startsWith(`${this.#name}@`);
    return name.includes(this.#name) || (this.peer === undefined && peer?.includes(this.#name) === true);
  }
}

/** At least one is given. */
export interface CallPattern {
  readonly id: IdPattern | undefined;
  readonly from: NamePattern | undefined;
  readonly to: NamePattern | undefined;
}
