import type { LinkQuality } from '../link-quality.js';

/** Stands for every host. No name can be this. */
export const EVERYONE = '*';

/** One direction of a link of limited bandwidth. */
export class Bottleneck {
  readonly #bytesPerSecond: number;
  #idleAtMs = 0;

  constructor(bytesPerSecond: number) {
    this.#bytesPerSecond = bytesPerSecond;
  }

  queueMs(nowMs: number): number {
    return Math.max(0, this.#idleAtMs - nowMs);
  }

  /** Returns when the last byte will have left. */
  send(bytes: number, nowMs: number): number {
    return (this.#idleAtMs = Math.max(this.#idleAtMs, nowMs) + (1_000 * bytes) / this.#bytesPerSecond);
  }
}

/** What is wrong with the way from one host to another. Either may be `EVERYONE`. */
interface Trouble {
  readonly from: string;
  readonly to: string;
  isBlocked: boolean;
  changes: Partial<LinkQuality>;
}

/** The way from one host to another, as it is now. */
export interface Way {
  readonly passes: boolean;
  readonly quality: LinkQuality;
  readonly bottleneck: Bottleneck | undefined;
}

const NO_TROUBLES: readonly Trouble[] = [];

const keyOf = (from: string, to: string): string => `${from} ${to}`;

/** Who can reach whom, and how well. Hosts go by name. */
export class Topology {
  /** Rises whenever a way may have been blocked. */
  blockings = 0;
  readonly #usual: (from: string, to: string) => LinkQuality;
  readonly #troubles = new Map<string, Map<string, Trouble>>();
  readonly #bottlenecks = new Map<string, Bottleneck>();
  readonly #unpowered = new Set<string>();
  readonly #stalled = new Set<() => void>();

  constructor(usual: (from: string, to: string) => LinkQuality) {
    this.#usual = usual;
  }

  passes(from: string, to: string): boolean {
    return this.#passes(to, this.#troublesOf(from, to));
  }

  way(from: string, to: string): Way {
    const troubles = this.#troublesOf(from, to);
    const usual = this.#usual(from, to);
    let quality = usual;
    for (const { changes } of troubles) quality = { ...quality, ...changes };
    return { passes: this.#passes(to, troubles), quality, bottleneck: this.#bottleneck(from, to, usual, troubles) };
  }

  #passes(to: string, troubles: readonly Trouble[]): boolean {
    return !this.#unpowered.has(to) && !troubles.some(({ isBlocked }) => isBlocked);
  }

  /** A bandwidth given for all the links of a host is shared among them. */
  #bottleneck(from: string, to: string, usual: LinkQuality, troubles: readonly Trouble[]): Bottleneck | undefined {
    const narrowed = troubles.findLast(({ changes }) => changes.bytesPerSecond !== undefined);
    const { bytesPerSecond } = narrowed?.changes ?? usual;
    if (bytesPerSecond === undefined) return undefined;
    const key = `${keyOf(narrowed?.from ?? from, narrowed?.to ?? to)} ${bytesPerSecond}`;
    const bottleneck = this.#bottlenecks.get(key) ?? new Bottleneck(bytesPerSecond);
    this.#bottlenecks.set(key, bottleneck);
    return bottleneck;
  }

  /** One way only. */
  block(from: string, to: string): void {
    this.#trouble(from, to).isBlocked = true;
    this.blockings++;
  }

  cut(a: string, b: string): void {
    this.block(a, b);
    this.block(b, a);
  }

  /** Undoes one `block`, and nothing else. */
  unblock(from: string, to: string): void {
    this.#trouble(from, to).isBlocked = false;
    this.#retryStalled();
  }

  degrade(a: string, b: string, changes: Partial<LinkQuality>): void {
    this.#trouble(a, b).changes = changes;
    this.#trouble(b, a).changes = changes;
    this.#retryStalled();
  }

  /** Undoes every cut and change between two hosts, of one host, or of all. */
  heal(a?: string, b?: string): void {
    if (a === undefined) this.#troubles.clear();
    else if (b === undefined) {
      this.#troubles.delete(a);
      for (const troubles of this.#troubles.values()) troubles.delete(a);
    } else {
      this.#troubles.get(a)?.delete(b);
      this.#troubles.get(b)?.delete(a);
    }
    this.#retryStalled();
  }

  setPower(name: string, isOn: boolean): void {
    this.blockings++;
    if (!isOn) this.#unpowered.add(name);
    else if (this.#unpowered.delete(name)) this.#retryStalled();
  }

  /** Calls back once, the next time that anything heals. */
  whenHealed(retry: () => void): void {
    this.#stalled.add(retry);
  }

  #retryStalled(): void {
    const stalled = [...this.#stalled];
    this.#stalled.clear();
    for (const retry of stalled) retry();
  }

  /** From the most general to the most particular. */
  #troublesOf(from: string, to: string): readonly Trouble[] {
    const any = this.#troubles.get(EVERYONE);
    const own = this.#troubles.get(from);
    // This is asked for each datagram, and most ways have no trouble.
    if (any === undefined && (own === undefined || !(own.has(to) || own.has(EVERYONE)))) return NO_TROUBLES;
    return [any?.get(EVERYONE), any?.get(to), own?.get(EVERYONE), own?.get(to)].filter((found) => found !== undefined);
  }

  #trouble(from: string, to: string): Trouble {
    const troubles = this.#troubles.get(from) ?? new Map<string, Trouble>();
    const trouble = troubles.get(to) ?? { from, to, isBlocked: false, changes: {} };
    this.#troubles.set(from, troubles.set(to, trouble));
    return trouble;
  }
}
